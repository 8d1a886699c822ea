// RUN: bufferkit-run %s --split-input-file --entry main -p bufferize-pipeline | filecheck %s

// A tensor of a buffer that is only filled afterwards has the later contents,
// CHECK: 7.0, 7.0, 7.0, 7.0
func.func @main() -> tensor<4xf32> {
  %seven = arith.constant 7.0 : f32
  %m = memref.alloc() : memref<4xf32>
  %t = bufferization.to_tensor %m : memref<4xf32> to tensor<4xf32>
  linalg.fill ins(%seven : f32) outs(%m : memref<4xf32>)
  return %t : tensor<4xf32>
}

// -----

// also through a view, and if the buffer is on the stack.
// CHECK: 5.0, 5.0
func.func @main() -> tensor<2xf32> {
  %five = arith.constant 5.0 : f32
  %m = memref.alloca() : memref<4xf32>
  %t = bufferization.to_tensor %m : memref<4xf32> to tensor<4xf32>
  %s = tensor.extract_slice %t[1] [2] [1] : tensor<4xf32> to tensor<2xf32>
  linalg.fill ins(%five : f32) outs(%m : memref<4xf32>)
  return %s : tensor<2xf32>
}

// -----

// One that was filled before keeps those contents.
// CHECK: 1.0, 1.0
func.func @main() -> tensor<2xf32> {
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %m = memref.alloc() : memref<2xf32>
  linalg.fill ins(%one : f32) outs(%m : memref<2xf32>)
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}
