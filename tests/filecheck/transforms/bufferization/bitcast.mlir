// RUN: bufferkit-opt %s -p bufferize-pipeline | filecheck %s
// RUN: bufferkit-run %s --entry main --random-inputs -q --compare -p bufferize-pipeline

// arith.bitcast takes no integer type that has a sign.
// CHECK: arith.bitcast %{{.*}} : f32 to i32
// CHECK-NEXT: builtin.unrealized_conversion_cast %{{.*}} : i32 to ui32
// CHECK: builtin.unrealized_conversion_cast %{{.*}} : ui32 to i32
// CHECK-NEXT: linalg.yield
func.func @main(%a: tensor<4xf32>) -> tensor<4xi32> {
  %u = tensor.bitcast %a : tensor<4xf32> to tensor<4xui32>
  %i = tensor.bitcast %u : tensor<4xui32> to tensor<4xi32>
  return %i : tensor<4xi32>
}
