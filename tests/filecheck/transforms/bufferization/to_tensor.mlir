// RUN: bufferkit-opt %s --split-input-file -p 'one-shot-bufferize{bufferize-function-boundaries=true function-boundary-type-conversion=identity-layout-map}' | filecheck %s
// RUN: bufferkit-run %s --split-input-file --all-entries --random-inputs --runs 4 -q --compare -p bufferize-pipeline

// A tensor keeps its value when its memref is written through a select,
// CHECK-LABEL: @to_tensor_alias_select
// CHECK: memref.copy %m,
func.func @to_tensor_alias_select(%t: tensor<4xf32>, %m: memref<4xf32>, %x: f32, %c: i1) -> f32 {
  %c0 = arith.constant 0 : index
  %o = memref.alloc() : memref<4xf32>
  memref.copy %m, %o : memref<4xf32> to memref<4xf32>
  %sel = arith.select %c, %m, %o : memref<4xf32>
  %a = bufferization.to_tensor %m restrict : memref<4xf32> to tensor<4xf32>
  memref.store %x, %sel[%c0] : memref<4xf32>
  %s = tensor.extract %a[%c0] : tensor<4xf32>
  return %s : f32
}

// -----

// or is the result of a branch,
// CHECK-LABEL: @to_tensor_alias_if
// CHECK: memref.copy %sel,
func.func @to_tensor_alias_if(%t: tensor<4xf32>, %m: memref<4xf32>, %x: f32, %c: i1) -> f32 {
  %c0 = arith.constant 0 : index
  %o = memref.alloc() : memref<4xf32>
  memref.copy %m, %o : memref<4xf32> to memref<4xf32>
  %sel = scf.if %c -> (memref<4xf32>) {
    scf.yield %m : memref<4xf32>
  } else {
    scf.yield %o : memref<4xf32>
  }
  %a = bufferization.to_tensor %sel restrict : memref<4xf32> to tensor<4xf32>
  memref.store %x, %m[%c0] : memref<4xf32>
  %s = tensor.extract %a[%c0] : tensor<4xf32>
  return %s : f32
}

// -----

// or is written by the op that reads the tensor,
// CHECK-LABEL: @to_tensor_same_op
// CHECK: memref.copy %m,
func.func @to_tensor_same_op(%t: tensor<4xf32>, %m: memref<4xf32>, %x: f32, %c: i1) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %own = linalg.negf ins(%t : tensor<4xf32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
  %a = bufferization.to_tensor %m restrict : memref<4xf32> to tensor<4xf32>
  linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} outs(%m : memref<4xf32>) {
  ^bb0(%o: f32):
    %y = tensor.extract %a[%c0] : tensor<4xf32>
    %z = arith.addf %y, %x : f32
    linalg.yield %z : f32
  }
  return %own : tensor<4xf32>
}

// -----

// or is a global that a callee writes,
// CHECK-LABEL: @to_tensor_global
// CHECK: memref.copy %g,
memref.global "private" @g : memref<4xf32> = dense<1.000000e+00>
func.func private @poke(%x: f32) {
  %g = memref.get_global @g : memref<4xf32>
  linalg.fill ins(%x : f32) outs(%g : memref<4xf32>)
  return
}
func.func @to_tensor_global(%t: tensor<4xf32>, %m: memref<4xf32>, %x: f32, %c: i1) -> tensor<4xf32> {
  %g = memref.get_global @g : memref<4xf32>
  %a = bufferization.to_tensor %g restrict : memref<4xf32> to tensor<4xf32>
  call @poke(%x) : (f32) -> ()
  return %a : tensor<4xf32>
}

// -----

// or is written by the caller that the tensor is returned to,
// CHECK-LABEL: @wrap
// CHECK: memref.copy %m,
func.func private @wrap(%m: memref<4xf32>) -> tensor<4xf32> {
  %a = bufferization.to_tensor %m restrict : memref<4xf32> to tensor<4xf32>
  return %a : tensor<4xf32>
}
func.func @to_tensor_returned(%t: tensor<4xf32>, %m: memref<4xf32>, %x: f32, %c: i1) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %a = call @wrap(%m) : (memref<4xf32>) -> tensor<4xf32>
  memref.store %x, %m[%c0] : memref<4xf32>
  return %a : tensor<4xf32>
}

// -----

// or by a callee that gets both,
// CHECK-LABEL: @to_tensor_passed
// CHECK: memref.copy %m,
func.func private @both(%m: memref<4xf32>, %a: tensor<4xf32>, %x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  memref.store %x, %m[%c0] : memref<4xf32>
  %s = tensor.extract %a[%c0] : tensor<4xf32>
  return %s : f32
}
func.func @to_tensor_passed(%t: tensor<4xf32>, %m: memref<4xf32>, %x: f32, %c: i1) -> f32 {
  %a = bufferization.to_tensor %m restrict : memref<4xf32> to tensor<4xf32>
  %s = call @both(%m, %a, %x) : (memref<4xf32>, tensor<4xf32>, f32) -> f32
  return %s : f32
}

// -----

// or by the next trip of a loop.
// CHECK-LABEL: @to_tensor_carried
// CHECK: memref.copy %m,
func.func @to_tensor_carried(%t: tensor<4xf32>, %m: memref<4xf32>, %x: f32, %c: i1) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %own = linalg.negf ins(%t : tensor<4xf32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
  %r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%p = %own, %q = %own) -> (tensor<4xf32>, tensor<4xf32>) {
    %v = memref.load %m[%c0] : memref<4xf32>
    %v2 = arith.addf %v, %x : f32
    memref.store %v2, %m[%c0] : memref<4xf32>
    %a = bufferization.to_tensor %m restrict : memref<4xf32> to tensor<4xf32>
    scf.yield %a, %p : tensor<4xf32>, tensor<4xf32>
  }
  return %r#1 : tensor<4xf32>
}

// -----

// A memref that a callee makes of a tensor outlives the call.
// CHECK-LABEL: @to_buffer_callee
// CHECK: memref.copy %own,
func.func private @buf(%a: tensor<4xf32>) -> memref<4xf32> {
  %b = bufferization.to_buffer %a read_only : tensor<4xf32> to memref<4xf32>
  return %b : memref<4xf32>
}
func.func @to_buffer_callee(%t: tensor<4xf32>, %m: memref<4xf32>, %x: f32, %c: i1) -> (tensor<4xf32>, f32) {
  %c0 = arith.constant 0 : index
  %own = linalg.negf ins(%t : tensor<4xf32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
  %b = call @buf(%own) : (tensor<4xf32>) -> memref<4xf32>
  %w = tensor.insert %x into %own[%c0] : tensor<4xf32>
  %s = memref.load %b[%c0] : memref<4xf32>
  return %w, %s : tensor<4xf32>, f32
}
