// REQUIRES: mlir-opt
// RUN: bufferkit-opt %s --split-input-file -p 'bufferize-pipeline' | filecheck %s
// RUN: bufferkit-opt %s --split-input-file -p bufferize-pipeline | mlir-opt --split-input-file -o /dev/null
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --compare -p 'bufferize-pipeline'

// An inner body that extracts at the outer index does not get that tensor as an input.
// CHECK-LABEL: func.func @main
// CHECK: %[[I:.*]] = linalg.index 0
// CHECK: memref.load %t[%[[I]]]
#i1 = affine_map<(d0)->(d0)>
func.func @main(%t: tensor<4xf32>, %u: tensor<4xf32>) -> tensor<4xf32> {
  %f0 = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<4xf32>
  %r = linalg.generic {indexing_maps=[#i1], iterator_types=["parallel"]} outs(%e : tensor<4xf32>) {
  ^bb0(%o: f32):
    %i = linalg.index 0 : index
    %z = tensor.from_elements %f0 : tensor<f32>
    %s = linalg.generic {indexing_maps=[#i1, affine_map<(d0)->()>], iterator_types=["reduction"]} ins(%u : tensor<4xf32>) outs(%z : tensor<f32>) {
    ^bb0(%a: f32, %acc: f32):
      %x = tensor.extract %t[%i] : tensor<4xf32>
      %p = arith.mulf %x, %a : f32
      %q = arith.addf %p, %acc : f32
      linalg.yield %q : f32
    } -> tensor<f32>
    %v = tensor.extract %s[] : tensor<f32>
    linalg.yield %v : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

// An empty part of a concatenation needs no slice.
// CHECK-LABEL: func.func @main
// CHECK: memref.subview
// CHECK-NOT: memref.subview
// CHECK: return
func.func @main(%a: tensor<4xf32>, %z: tensor<0xf32>) -> tensor<4xf32> {
  %c = tensor.concat dim(0) %a, %z : (tensor<4xf32>, tensor<0xf32>) -> tensor<4xf32>
  return %c : tensor<4xf32>
}

// -----

// A slice whose stride may be 0 is copied before it is written.
// CHECK-LABEL: func.func @main
// CHECK: %[[VIEW:.*]] = memref.subview
// CHECK: memref.copy %[[VIEW]], %[[COPY:[^ ]*]]
// CHECK: memref.store %{{.*}}, %[[COPY]]
func.func @main(%a: tensor<8xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %f2 = arith.constant 2.0 : f32
  %x = linalg.exp ins(%a : tensor<8xf32>) outs(%a : tensor<8xf32>) -> tensor<8xf32>
  %s = tensor.extract_slice %x[3] [4] [%c0] : tensor<8xf32> to tensor<4xf32>
  %r = tensor.insert %f2 into %s[%c0] : tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

// Unreachable blocks are dropped, whatever they hold.
// CHECK-LABEL: func.func @main
// CHECK-NOT: linalg.exp
// CHECK: return
func.func @main(%t: tensor<4xf32>) -> tensor<4xf32> {
  %e = tensor.empty() : tensor<4xf32>
  return %t : tensor<4xf32>
^d:
  %x = linalg.exp ins(%x : tensor<4xf32>) outs(%e : tensor<4xf32>) -> tensor<4xf32>
  %y = tensor.insert_slice %x into %y[0][4][1] : tensor<4xf32> into tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// The region of a pad runs only for the border.
// CHECK-LABEL: func.func @main
// CHECK: scf.if
// CHECK: else
// CHECK: arith.subi
func.func @main(%t: tensor<4xf32>) -> tensor<8xf32> {
  %c3 = arith.constant 3 : index
  %p = tensor.pad %t low[4] high[0] {
  ^bb0(%i: index):
    %j = arith.subi %c3, %i : index
    %x = tensor.extract %t[%j] : tensor<4xf32>
    tensor.yield %x : f32
  } : tensor<4xf32> to tensor<8xf32>
  return %p : tensor<8xf32>
}

// -----

// A slice is not taken before the assertion that guards it.
// CHECK-LABEL: func.func @main
// CHECK-NOT: memref.subview
// CHECK: cf.assert
func.func @main(%t: tensor<64xf32> {bufferization.writable = true}, %i: index, %x: f32) -> tensor<64xf32> {
  %c60 = arith.constant 60 : index
  %e = tensor.empty() : tensor<4xf32>
  %f = math.exp %x : f32
  %part = linalg.map outs(%e : tensor<4xf32>) (%old: f32) { linalg.yield %f : f32 }
  %fits = arith.cmpi ule, %i, %c60 : index
  cf.assert %fits, "the part fits"
  %r = tensor.insert_slice %part into %t[%i] [4] [1] : tensor<4xf32> into tensor<64xf32>
  return %r : tensor<64xf32>
}

// -----

// Offsets from the index dialect are compared too, so nothing is copied.
// CHECK-LABEL: func.func @main
// CHECK-NOT: memref.alloc
// CHECK: memref.load
func.func @main(%t: tensor<64xf32> {bufferization.writable = true}, %i: index, %x: f32) -> (tensor<64xf32>, f32) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %j = index.add %i, %c8
  %a = tensor.extract_slice %t[%i] [8] [1] : tensor<64xf32> to tensor<8xf32>
  %b = tensor.extract_slice %t[%j] [8] [1] : tensor<64xf32> to tensor<8xf32>
  %w = linalg.fill ins(%x : f32) outs(%b : tensor<8xf32>) -> tensor<8xf32>
  %u = tensor.insert_slice %w into %t[%j] [8] [1] : tensor<8xf32> into tensor<64xf32>
  %r = tensor.extract %a[%c0] : tensor<8xf32>
  return %u, %r : tensor<64xf32>, f32
}
