// RUN: bufferkit-run %s --split-input-file --entry main -p bufferize-pipeline | filecheck %s

// Each buffer is initialised at its to_tensor, so the tensor keeps those contents.

// A callee allocates and fills it.
// CHECK: 1.0, 1.0
func.func private @new() -> memref<2xf32> {
  %one = arith.constant 1.0 : f32
  %m = memref.alloc() : memref<2xf32>
  linalg.fill ins(%one : f32) outs(%m : memref<2xf32>)
  return %m : memref<2xf32>
}
func.func @main() -> tensor<2xf32> {
  %two = arith.constant 2.0 : f32
  %m = call @new() : () -> memref<2xf32>
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}

// -----

// The caller fills it before the call.
// CHECK: 1.0, 1.0
func.func private @use(%m: memref<2xf32>) -> tensor<2xf32> {
  %two = arith.constant 2.0 : f32
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}
func.func @main() -> tensor<2xf32> {
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %m = memref.alloc() : memref<2xf32>
  linalg.fill ins(%one : f32) outs(%m : memref<2xf32>)
  %t = call @use(%m) : (memref<2xf32>) -> tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}

// -----

// A callee fills it in a loop.
// CHECK: 1.0, 1.0
func.func private @init(%m: memref<2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %one = arith.constant 1.0 : f32
  scf.for %i = %c0 to %c2 step %c1 {
    memref.store %one, %m[%i] : memref<2xf32>
  }
  return
}
func.func @main() -> tensor<2xf32> {
  %two = arith.constant 2.0 : f32
  %m = memref.alloc() : memref<2xf32>
  call @init(%m) : (memref<2xf32>) -> ()
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}

// -----

// Each element is stored.
// CHECK: 1.0, 1.0
func.func @main() -> tensor<2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %m = memref.alloc() : memref<2xf32>
  memref.store %one, %m[%c1] : memref<2xf32>
  memref.store %one, %m[%c0] : memref<2xf32>
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}

// -----

// Both arms fill it.
// CHECK: 1.0, 1.0
func.func @main() -> tensor<2xf32> {
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %m = memref.alloc() : memref<2xf32>
  %c = arith.constant true
  scf.if %c {
    linalg.fill ins(%one : f32) outs(%m : memref<2xf32>)
  } else {
    linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  }
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}

// -----

// It is filled before it is loaded from a table.
// CHECK: 1.0, 1.0
func.func @main() -> tensor<2xf32> {
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %a = memref.alloc() : memref<2xf32>
  %table = memref.alloca() : memref<memref<2xf32>>
  memref.store %a, %table[] : memref<memref<2xf32>>
  linalg.fill ins(%one : f32) outs(%a : memref<2xf32>)
  %m = memref.load %table[] : memref<memref<2xf32>>
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}

// -----

// Nested loops fill the rows of a buffer of a dynamic size.
// CHECK: 1.0, 1.0
func.func @main() -> tensor<?x2xf32> {
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %m = memref.alloc(%c1) : memref<?x2xf32>
  affine.for %i = 0 to %c1 {
    %row = memref.subview %m[%i, 0] [1, 2] [1, 1] : memref<?x2xf32> to memref<2xf32, strided<[1], offset: ?>>
    affine.for %j = 0 to 2 {
      affine.store %one, %row[%j] : memref<2xf32, strided<[1], offset: ?>>
    }
  }
  %t = bufferization.to_tensor %m : memref<?x2xf32> to tensor<?x2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<?x2xf32>)
  return %t : tensor<?x2xf32>
}

// -----

// A loop fills a reshape of it.
// CHECK: 1.0, 1.0
func.func @main() -> tensor<2xf32> {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %m = memref.alloc() : memref<2xf32>
  %r = memref.expand_shape %m [[0, 1]] output_shape [1, 2] : memref<2xf32> into memref<1x2xf32>
  scf.forall (%i) in (2) {
    memref.store %one, %r[%c0, %i] : memref<1x2xf32>
  }
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}

// -----

// Only the element that was stored is read.
// CHECK: 1.0, 1.0
func.func @main() -> tensor<2xf32> {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %m = memref.alloc() : memref<2xf32>
  memref.store %one, %m[%c0] : memref<2xf32>
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  %x = tensor.extract %t[%c0] : tensor<2xf32>
  %r = tensor.splat %x : tensor<2xf32>
  return %r : tensor<2xf32>
}

// -----

// Only the element that was stored is written again.
// CHECK: 1.0, 1.0
func.func @main() -> tensor<2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %m = memref.alloc() : memref<2xf32>
  memref.store %one, %m[%c0] : memref<2xf32>
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  memref.store %two, %m[%c0] : memref<2xf32>
  %r = tensor.insert %one into %t[%c1] : tensor<2xf32>
  return %r : tensor<2xf32>
}
