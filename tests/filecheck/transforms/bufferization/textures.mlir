// RUN: bufferkit-opt %s --split-input-file -p 'bufferize-pipeline' | filecheck %s
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --compare -p 'bufferize-pipeline'
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --compare -p 'bufferize-pipeline,flatten-textures'

// The copy of a slice that is no image goes to plain memory.
// CHECK-LABEL: func.func @main
// CHECK: memref.alloc() {{.*}} : memref<3xf32>
func.func @main(%x: tensor<2x3x4xf32>) -> (tensor<3xf32>, f32) {
  %c0 = arith.constant 0 : index
  %t = bufferization.alloc_tensor() copy(%x) {memory_space = "global.texture"} : tensor<2x3x4xf32>
  %f = tensor.extract_slice %t[0,0,0][1,3,1][1,1,1] : tensor<2x3x4xf32> to tensor<3xf32>
  %r = linalg.exp ins(%f : tensor<3xf32>) outs(%f : tensor<3xf32>) -> tensor<3xf32>
  %k = tensor.extract %t[%c0,%c0,%c0] : tensor<2x3x4xf32>
  return %r, %k : tensor<3xf32>, f32
}

// -----

// A texture with padded rows is copied before it is reshaped.
// CHECK-LABEL: func.func @main
// CHECK: memref.collapse_shape {{.*}} : memref<2x3x4xf32> into
func.func @main(%x: tensor<2x3x4xf32>) -> tensor<24xf32> {
  %t = bufferization.alloc_tensor() copy(%x) {memory_space = "global.texture"} : tensor<2x3x4xf32>
  %f = tensor.collapse_shape %t [[0,1,2]] : tensor<2x3x4xf32> into tensor<24xf32>
  %e = tensor.empty() : tensor<24xf32>
  %r = linalg.exp ins(%f : tensor<24xf32>) outs(%e : tensor<24xf32>) -> tensor<24xf32>
  return %r : tensor<24xf32>
}

// -----

// A texture that meets a plain buffer is copied to one.
// CHECK-LABEL: func.func private @g
// CHECK-SAME: -> (memref<2x3x4xf32>,
func.func private @g(%t: tensor<2x3x4xf32>, %c: i1) -> tensor<2x3x4xf32> {
  cf.cond_br %c, ^a, ^b
^a:
  %i = bufferization.alloc_tensor() copy(%t) {memory_space = "global.texture"} : tensor<2x3x4xf32>
  return %i : tensor<2x3x4xf32>
^b:
  return %t : tensor<2x3x4xf32>
}
func.func @main(%t: tensor<2x3x4xf32>, %c: i1) -> tensor<2x3x4xf32> {
  %r = call @g(%t, %c) : (tensor<2x3x4xf32>, i1) -> tensor<2x3x4xf32>
  return %r : tensor<2x3x4xf32>
}
