// RUN: bufferkit-opt %s --split-input-file -p 'bufferize-pipeline' | filecheck %s
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --compare -p 'bufferize-pipeline'

// A state that is inserted and also carried is not computed in the sequence, which would then
// be copied on each iteration.
// CHECK-LABEL: func.func @main
// CHECK: scf.for
// CHECK-NOT: memref<64x1x8xf32> to memref<64x1x8xf32>
// CHECK: scf.yield
func.func @main(%h0: tensor<1x8xf32>, %w: tensor<8x8xf32>) -> tensor<64x1x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 64 : index
  %zero = arith.constant 0.0 : f32
  %seq0 = arith.constant dense<0.0> : tensor<64x1x8xf32>
  %hz = arith.constant dense<1.0> : tensor<1x8xf32>
  %r:2 = scf.for %t = %c0 to %n step %c1 iter_args(%seq = %seq0, %h = %hz) -> (tensor<64x1x8xf32>, tensor<1x8xf32>) {
    %e = tensor.empty() : tensor<1x8xf32>
    %z = linalg.fill ins(%zero : f32) outs(%e : tensor<1x8xf32>) -> tensor<1x8xf32>
    %new = linalg.matmul ins(%h, %w : tensor<1x8xf32>, tensor<8x8xf32>) outs(%z : tensor<1x8xf32>) -> tensor<1x8xf32>
    %row = tensor.expand_shape %new [[0, 1], [2]] output_shape [1, 1, 8] : tensor<1x8xf32> into tensor<1x1x8xf32>
    %s = tensor.insert_slice %row into %seq[%t, 0, 0] [1, 1, 8] [1, 1, 1] : tensor<1x1x8xf32> into tensor<64x1x8xf32>
    scf.yield %s, %new : tensor<64x1x8xf32>, tensor<1x8xf32>
  }
  return %r#0 : tensor<64x1x8xf32>
}

// -----

// A row that outlives the next write is copied, and not the whole tensor.
// CHECK-LABEL: func.func @main
// CHECK: affine.for
// CHECK-NOT: memref.alloc() {{.*}} memref<64x4xf32>
// CHECK: affine.yield
func.func @main(%t: tensor<64x4xf32>, %h0: tensor<4xf32>) -> (tensor<64x4xf32>, tensor<4xf32>) {
  %r:2 = affine.for %i = 0 to 64 iter_args(%all = %t, %h = %h0) -> (tensor<64x4xf32>, tensor<4xf32>) {
    %old = tensor.extract_slice %all[%i, 0] [1, 4] [1, 1] : tensor<64x4xf32> to tensor<4xf32>
    %new = tensor.insert_slice %h into %all[%i, 0] [1, 4] [1, 1] : tensor<4xf32> into tensor<64x4xf32>
    affine.yield %new, %old : tensor<64x4xf32>, tensor<4xf32>
  }
  return %r#0, %r#1 : tensor<64x4xf32>, tensor<4xf32>
}
