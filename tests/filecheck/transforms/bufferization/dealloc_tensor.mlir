// RUN: bufferkit-opt %s --split-input-file -p 'one-shot-bufferize' | filecheck %s
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --compare --allow-leaks -p 'one-shot-bufferize'
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --compare -p 'bufferize-pipeline'

// The last tensor in a buffer frees it.
// CHECK-LABEL: func.func @main
// CHECK: %[[BUFFER:.*]] = memref.alloc
// CHECK: memref.dealloc %[[BUFFER]]
func.func @main(%f: f32) -> f32 {
  %i = arith.constant 1 : index
  %c = bufferization.alloc_tensor() : tensor<4xf32>
  %u = tensor.insert %f into %c[%i] : tensor<4xf32>
  %x = tensor.extract %u[%i] : tensor<4xf32>
  bufferization.dealloc_tensor %u : tensor<4xf32>
  return %x : f32
}

// -----

// One whose buffer another tensor has taken over does not.
// CHECK-LABEL: func.func @main
// CHECK-NOT: memref.dealloc
// CHECK: return
func.func @main(%f: f32) -> f32 {
  %i = arith.constant 1 : index
  %c = bufferization.alloc_tensor() : tensor<4xf32>
  %u = tensor.insert %f into %c[%i] : tensor<4xf32>
  bufferization.dealloc_tensor %c : tensor<4xf32>
  %x = tensor.extract %u[%i] : tensor<4xf32>
  return %x : f32
}
