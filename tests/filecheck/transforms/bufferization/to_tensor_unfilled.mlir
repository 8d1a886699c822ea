// RUN: not bufferkit-opt %s --split-input-file -p bufferize-pipeline 2>&1 >/dev/null | filecheck %s

// Each buffer may be uninitialised at its to_tensor, and is written while the tensor is needed.
// CHECK-COUNT-11: error: this makes a tensor of a buffer that may not be filled yet

// A callee allocates it.
func.func private @new() -> memref<2xf32> {
  %m = memref.alloc() : memref<2xf32>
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

// The caller allocates it.
func.func private @use(%m: memref<2xf32>) -> tensor<2xf32> {
  %two = arith.constant 2.0 : f32
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}
func.func @main() -> tensor<2xf32> {
  %m = memref.alloc() : memref<2xf32>
  %t = call @use(%m) : (memref<2xf32>) -> tensor<2xf32>
  return %t : tensor<2xf32>
}

// -----

// The caller fills it after it has got the tensor.
func.func private @use(%m: memref<2xf32>) -> tensor<2xf32> {
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  return %t : tensor<2xf32>
}
func.func @main() -> tensor<2xf32> {
  %two = arith.constant 2.0 : f32
  %m = memref.alloc() : memref<2xf32>
  %t = call @use(%m) : (memref<2xf32>) -> tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}

// -----

// One element is stored first.
func.func @main() -> tensor<2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %m = memref.alloc() : memref<2xf32>
  memref.store %one, %m[%c0] : memref<2xf32>
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  memref.store %two, %m[%c1] : memref<2xf32>
  return %t : tensor<2xf32>
}

// -----

// A loop stops short of the end.
func.func @main() -> tensor<2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %m = memref.alloc() : memref<2xf32>
  scf.for %i = %c0 to %c1 step %c1 {
    memref.store %one, %m[%i] : memref<2xf32>
  }
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}

// -----

// A callee fills a part.
func.func private @init(%m: memref<2xf32>) {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1.0 : f32
  memref.store %one, %m[%c0] : memref<2xf32>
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

// Only one arm fills it.
func.func @main(%c: i1) -> tensor<2xf32> {
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %m = memref.alloc() : memref<2xf32>
  scf.if %c {
    linalg.fill ins(%one : f32) outs(%m : memref<2xf32>)
  }
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}

// -----

// It is loaded from a table.
func.func @main() -> tensor<2xf32> {
  %two = arith.constant 2.0 : f32
  %a = memref.alloc() : memref<2xf32>
  %table = memref.alloca() : memref<memref<2xf32>>
  memref.store %a, %table[] : memref<memref<2xf32>>
  %m = memref.load %table[] : memref<memref<2xf32>>
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}

// -----

// The first iteration finds it empty.
func.func @main(%out: memref<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %two = arith.constant 2.0 : f32
  %m = memref.alloc() : memref<2xf32>
  scf.for %i = %c0 to %c2 step %c1 {
    %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
    memref.store %two, %m[%i] : memref<2xf32>
    %x = tensor.extract %t[%i] : tensor<2xf32>
    memref.store %x, %out[] : memref<f32>
  }
  return
}

// -----

// A realloc has made it longer.
func.func @main() -> tensor<2xf32> {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %a = memref.alloc() : memref<1xf32>
  memref.store %one, %a[%c0] : memref<1xf32>
  %m = memref.realloc %a : memref<1xf32> to memref<2xf32>
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}

// -----

// It is the buffer of an empty tensor.
func.func @main() -> tensor<2xf32> {
  %two = arith.constant 2.0 : f32
  %e = tensor.empty() : tensor<2xf32>
  %m = bufferization.to_buffer %e : tensor<2xf32> to memref<2xf32>
  %t = bufferization.to_tensor %m : memref<2xf32> to tensor<2xf32>
  linalg.fill ins(%two : f32) outs(%m : memref<2xf32>)
  return %t : tensor<2xf32>
}
