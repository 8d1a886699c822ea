// RUN: bufferkit-opt %s --split-input-file -p buffer-results-to-out-params | filecheck %s
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs -q --compare -p buffer-results-to-out-params,buffer-deallocation-pipeline

// A result that a deeper callee has stored away has another name too.
// CHECK-LABEL: func.func private @passes_on
// CHECK-SAME: -> memref<4xf32>
!m = memref<4xf32>
func.func private @registers(%table: memref<memref<4xf32>>, %x: f32) -> !m {
  %new = memref.alloc() : !m
  linalg.fill ins(%x : f32) outs(%new : !m)
  memref.store %new, %table[] : memref<memref<4xf32>>
  return %new : !m
}
func.func private @passes_on(%table: memref<memref<4xf32>>, %x: f32) -> !m {
  %same = call @registers(%table, %x) : (memref<memref<4xf32>>, f32) -> !m
  return %same : !m
}
func.func @main(%x: f32, %y: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %table = memref.alloca() : memref<memref<4xf32>>
  %result = call @passes_on(%table, %x) : (memref<memref<4xf32>>, f32) -> !m
  memref.store %y, %result[%c0] : !m
  %stored = memref.load %table[] : memref<memref<4xf32>>
  %read = memref.load %stored[%c0] : !m
  memref.dealloc %stored : !m
  return %read : f32
}

// -----

// So has one that it lent to such a callee, and each of two results that are one buffer.
// CHECK-LABEL: func.func private @lends
// CHECK-SAME: -> memref<4xf32>
// CHECK-LABEL: func.func private @both
// CHECK-SAME: -> (memref<4xf32>, memref<4xf32>)
// CHECK-LABEL: func.func private @one_of_each
// CHECK-SAME: memref<4xf32>) {
!m = memref<4xf32>
func.func private @keeps(%table: memref<memref<4xf32>>, %kept: !m) {
  memref.store %kept, %table[] : memref<memref<4xf32>>
  return
}
func.func private @lends(%table: memref<memref<4xf32>>) -> !m {
  %new = memref.alloc() : !m
  call @keeps(%table, %new) : (memref<memref<4xf32>>, !m) -> ()
  return %new : !m
}
func.func private @twice(%x: f32) -> (!m, !m) {
  %new = memref.alloc() : !m
  linalg.fill ins(%x : f32) outs(%new : !m)
  return %new, %new : !m, !m
}
func.func private @both(%x: f32) -> (!m, !m) {
  %a, %b = call @twice(%x) : (f32) -> (!m, !m)
  return %a, %b : !m, !m
}
func.func private @one_of_each(%x: f32) -> (!m, !m) {
  %a:2 = call @both(%x) : (f32) -> (!m, !m)
  %b:2 = call @both(%x) : (f32) -> (!m, !m)
  return %a#0, %b#1 : !m, !m
}
func.func @main(%x: f32, %y: f32) -> (f32, f32, f32) {
  %c0 = arith.constant 0 : index
  %table = memref.alloca() : memref<memref<4xf32>>
  %result = call @lends(%table) : (memref<memref<4xf32>>) -> !m
  memref.store %y, %result[%c0] : !m
  %stored = memref.load %table[] : memref<memref<4xf32>>
  %read = memref.load %stored[%c0] : !m
  memref.dealloc %stored : !m
  %a, %b = call @both(%x) : (f32) -> (!m, !m)
  memref.store %y, %a[%c0] : !m
  %same = memref.load %b[%c0] : !m
  %c, %d = call @one_of_each(%x) : (f32) -> (!m, !m)
  memref.store %y, %c[%c0] : !m
  %other = memref.load %d[%c0] : !m
  return %read, %same, %other : f32, f32, f32
}

// -----

// The other result is the same buffer, by way of a local table.
// CHECK-LABEL: func.func private @and_loaded
// CHECK-SAME: -> (memref<4xf32>, memref<4xf32>)
!m = memref<4xf32>
func.func private @and_loaded(%x: f32) -> (!m, !m) {
  %t = memref.alloca() : memref<!m>
  %new = memref.alloc() : !m
  linalg.fill ins(%x : f32) outs(%new : !m)
  memref.store %new, %t[] : memref<!m>
  %l = memref.load %t[] : memref<!m>
  return %new, %l : !m, !m
}
func.func @main(%x: f32, %y: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %a, %b = call @and_loaded(%x) : (f32) -> (!m, !m)
  memref.store %y, %a[%c0] : !m
  %read = memref.load %b[%c0] : !m
  return %read : f32
}

// -----

// The callee that stores it has no result that could become an argument.
// CHECK-LABEL: func.func private @ranks
// CHECK-SAME: -> memref<4xf32>
!m = memref<4xf32>
func.func private @registers(%table: memref<!m>, %x: f32) -> memref<*xf32> {
  %new = memref.alloc() : !m
  linalg.fill ins(%x : f32) outs(%new : !m)
  memref.store %new, %table[] : memref<!m>
  %u = memref.cast %new : !m to memref<*xf32>
  return %u : memref<*xf32>
}
func.func private @ranks(%table: memref<!m>, %x: f32) -> !m {
  %u = call @registers(%table, %x) : (memref<!m>, f32) -> memref<*xf32>
  %same = memref.cast %u : memref<*xf32> to !m
  return %same : !m
}
func.func @main(%x: f32, %y: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %table = memref.alloca() : memref<!m>
  %result = call @ranks(%table, %x) : (memref<!m>, f32) -> !m
  memref.store %y, %result[%c0] : !m
  %stored = memref.load %table[] : memref<!m>
  %read = memref.load %stored[%c0] : !m
  memref.dealloc %stored : !m
  return %read : f32
}

// -----

// The callee that stores it is in the same recursion.
// CHECK-LABEL: func.func private @even
// CHECK-SAME: -> memref<4xf32>
!m = memref<4xf32>
func.func private @even(%table: memref<!m>, %x: f32, %go: i1) -> !m {
  %r = call @odd(%table, %x, %go) : (memref<!m>, f32, i1) -> !m
  return %r : !m
}
func.func private @odd(%table: memref<!m>, %x: f32, %go: i1) -> !m {
  %no = arith.constant false
  scf.if %go {
    %r = func.call @even(%table, %x, %no) : (memref<!m>, f32, i1) -> !m
    %stored = memref.load %table[] : memref<!m>
    memref.dealloc %stored : !m
  }
  %new = memref.alloc() : !m
  linalg.fill ins(%x : f32) outs(%new : !m)
  memref.store %new, %table[] : memref<!m>
  return %new : !m
}
func.func @main(%x: f32, %y: f32, %go: i1) -> f32 {
  %c0 = arith.constant 0 : index
  %table = memref.alloca() : memref<!m>
  %result = call @even(%table, %x, %go) : (memref<!m>, f32, i1) -> !m
  memref.store %y, %result[%c0] : !m
  %stored = memref.load %table[] : memref<!m>
  %read = memref.load %stored[%c0] : !m
  memref.dealloc %stored : !m
  return %read : f32
}

// -----

// A callee gives one buffer twice, and the twin is stored.
// CHECK-LABEL: func.func private @stores_twin
// CHECK-SAME: -> memref<4xf32>
!m = memref<4xf32>
func.func private @twins(%x: f32) -> (!m, !m) {
  %new = memref.alloc() : !m
  linalg.fill ins(%x : f32) outs(%new : !m)
  return %new, %new : !m, !m
}
func.func private @stores_twin(%table: memref<!m>, %x: f32) -> !m {
  %a, %b = call @twins(%x) : (f32) -> (!m, !m)
  memref.store %a, %table[] : memref<!m>
  return %b : !m
}
func.func @main(%x: f32, %y: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %table = memref.alloca() : memref<!m>
  %result = call @stores_twin(%table, %x) : (memref<!m>, f32) -> !m
  memref.store %y, %result[%c0] : !m
  %stored = memref.load %table[] : memref<!m>
  %read = memref.load %stored[%c0] : !m
  memref.dealloc %stored : !m
  return %read : f32
}

// -----

// A handle is a view of an argument too.
// CHECK-LABEL: func.func private @handle
// CHECK-SAME: -> memref<4xf32>
func.func private @handle(%a: memref<1024xi8>) -> memref<4xf32> {
  %t = mem.view %a : memref<1024xi8> to memref<1x1x1x4xf32, "global.texture">
  %v = mem.view %t : memref<1x1x1x4xf32, "global.texture"> to memref<4xf32>
  return %v : memref<4xf32>
}
func.func @main(%x: f32, %a: memref<1024xi8>) {
  %c0 = arith.constant 0 : index
  %v = call @handle(%a) : (memref<1024xi8>) -> memref<4xf32>
  memref.store %x, %v[%c0] : memref<4xf32>
  return
}

// -----

// A copy would be made before the transfer has ended.
// CHECK-LABEL: func.func private @starts
// CHECK-SAME: -> (memref<4xf32>, !gpu.async.token)
// CHECK-NOT: memref.copy
!m = memref<4xf32>
func.func private @starts(%from: !m) -> (!m, !gpu.async.token) {
  %new = memref.alloc() : !m
  %t = gpu.wait async
  %u = gpu.memcpy async [%t] %new, %from : !m, !m
  return %new, %u : !m, !gpu.async.token
}
func.func @main(%x: !m) -> f32 {
  %c0 = arith.constant 0 : index
  %a, %t = call @starts(%x) : (!m) -> (!m, !gpu.async.token)
  gpu.wait [%t]
  %read = memref.load %a[%c0] : !m
  return %read : f32
}
