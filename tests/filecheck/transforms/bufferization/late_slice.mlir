// RUN: bufferkit-opt %s -p bufferize-pipeline | filecheck %s
// RUN: bufferkit-run %s --random-inputs -q --compare -p bufferize-pipeline

// A row of the initial tensor that is taken after the update costs no copy in the loop.
// CHECK: affine.for
// CHECK-NOT: memref.alloc() {{.*}}512x4xi32
// CHECK: affine.yield
func.func @main(%rows: tensor<512x4xi32>, %row: tensor<4xi32>) -> (tensor<512x4xi32>, tensor<4xi32>) {
  %r:2 = affine.for %i = 0 to 12 iter_args(%all = %rows, %last = %row) -> (tensor<512x4xi32>, tensor<4xi32>) {
    %new = tensor.insert_slice %row into %all[%i, 0] [1, 4] [1, 1] : tensor<4xi32> into tensor<512x4xi32>
    %old = tensor.extract_slice %rows[%i, 0] [1, 4] [1, 1] : tensor<512x4xi32> to tensor<4xi32>
    affine.yield %new, %old : tensor<512x4xi32>, tensor<4xi32>
  }
  return %r#0, %r#1 : tensor<512x4xi32>, tensor<4xi32>
}
