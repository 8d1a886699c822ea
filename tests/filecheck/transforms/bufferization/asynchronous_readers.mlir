// RUN: bufferkit-opt %s --split-input-file -p bufferize-pipeline | filecheck %s
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs -q --compare -p bufferize-pipeline

// The kernel may still be reading the tensor when the host updates it.
// CHECK: gpu.launch async
// CHECK: memref.copy
// CHECK: gpu.wait [
func.func @main(%a: tensor<4xf32>, %y: f32, %out: memref<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = arith.addf %a, %a : tensor<4xf32>
  %start = gpu.wait async
  %done = gpu.launch async [%start] blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
      threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %x = tensor.extract %t[%c0] : tensor<4xf32>
    memref.store %x, %out[%c0] : memref<4xf32>
    gpu.terminator
  }
  %r = tensor.insert %y into %t[%c0] : tensor<4xf32>
  gpu.wait [%done]
  return %r : tensor<4xf32>
}

// -----

// It may also be reading the memref that the tensor was made of.
// CHECK: memref.copy
// CHECK: gpu.launch async
func.func @main(%m: memref<4xf32>, %y: f32, %out: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = bufferization.to_tensor %m : memref<4xf32> to tensor<4xf32>
  %start = gpu.wait async
  %done = gpu.launch async [%start] blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
      threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %x = tensor.extract %t[%c0] : tensor<4xf32>
    memref.store %x, %out[%c0] : memref<4xf32>
    gpu.terminator
  }
  memref.store %y, %m[%c0] : memref<4xf32>
  gpu.wait [%done]
  return
}

// -----

// The kernel's own update starts with a copy, which reads the tensor too.
// CHECK: gpu.launch async
// CHECK: gpu.terminator
// CHECK: memref.copy
// CHECK: gpu.wait [
func.func @main(%a: tensor<4xf32>, %y: f32, %out: memref<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = arith.addf %a, %a : tensor<4xf32>
  %start = gpu.wait async
  %done = gpu.launch async [%start] blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
      threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %own = tensor.insert %y into %t[%c1] : tensor<4xf32>
    %x = tensor.extract %own[%c0] : tensor<4xf32>
    memref.store %x, %out[%c0] : memref<4xf32>
    gpu.terminator
  }
  %r = tensor.insert %y into %t[%c0] : tensor<4xf32>
  gpu.wait [%done]
  return %r : tensor<4xf32>
}

// -----

// The next iteration must not update what the kernel of this one reads.
// CHECK: scf.for
// CHECK: memref.copy
// CHECK: gpu.wait [
func.func @main(%a: tensor<4xf32>, %y: f32, %out: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %t = arith.addf %a, %a : tensor<4xf32>
  %start = gpu.wait async
  %r:2 = scf.for %i = %c0 to %c4 step %c1 iter_args(%old = %t, %last = %start) -> (tensor<4xf32>, !gpu.async.token) {
    %new = tensor.insert %y into %old[%i] : tensor<4xf32>
    %done = gpu.launch async [%last] blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
        threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
      %x = tensor.extract %new[%c1] : tensor<4xf32>
      memref.store %x, %out[%i] : memref<4xf32>
      gpu.terminator
    }
    scf.yield %new, %done : tensor<4xf32>, !gpu.async.token
  }
  gpu.wait [%r#1]
  return
}
