// RUN: bufferkit-opt %s --split-input-file -p buffer-deallocation-pipeline > %t
// RUN: filecheck %s --input-file %t
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 4 -q --compare -p buffer-deallocation-pipeline
// RUN: bufferkit-opt %t --split-input-file -p buffer-deallocation-pipeline | diff - %t
// RUN: %if mlir-opt %{ mlir-opt %t --split-input-file -o /dev/null %}

// A caller in the module gets the buffer itself. Only outside callers get a clone.
func.func @id(%a: memref<4xf32>) -> memref<4xf32> {
  return %a : memref<4xf32>
}
func.func @main() -> f32 {
  %c0 = arith.constant 0 : index
  %f1 = arith.constant 1.0 : f32
  %f2 = arith.constant 2.0 : f32
  %a = memref.alloc() : memref<4xf32>
  linalg.fill ins(%f1 : f32) outs(%a : memref<4xf32>)
  %b = call @id(%a) : (memref<4xf32>) -> memref<4xf32>
  memref.store %f2, %b[%c0] : memref<4xf32>
  %x = memref.load %a[%c0] : memref<4xf32>
  return %x : f32
}
// CHECK-LABEL: func.func @id(
// CHECK: memref.copy
// CHECK-LABEL: func.func private @id_private(
// CHECK-NEXT: return %a
// CHECK-LABEL: @main(
// CHECK: call @id_private(%a)

// -----

// The copy of a public function says whether it has freed its argument.
func.func @sometimes(%c: i1, %m: memref<4xf32>) {
  scf.if %c {
    memref.dealloc %m : memref<4xf32>
  }
  return
}
func.func @main(%c: i1) {
  %a = memref.alloc() : memref<4xf32>
  call @sometimes(%c, %a) : (i1, memref<4xf32>) -> ()
  return
}
// CHECK-LABEL: @main(
// CHECK: call @sometimes_private
// CHECK: scf.if
// CHECK-NEXT: memref.dealloc %a

// -----

// An indirect call of a function that may keep its argument becomes a switch over direct calls.
memref.global "private" @tab : memref<memref<4xf32>> = uninitialized
func.func private @keep(%a: memref<4xf32>, %c: i1) {
  scf.if %c {
  %t = memref.get_global @tab : memref<memref<4xf32>>
  memref.store %a, %t[] : memref<memref<4xf32>>
  }
  return
}
func.func @main() -> f32 {
  %c0 = arith.constant 0 : index
  %f1 = arith.constant 1.0 : f32
  %a = memref.alloc() : memref<4xf32>
  linalg.fill ins(%f1 : f32) outs(%a : memref<4xf32>)
  %no = arith.constant false
  %f = func.constant @keep : (memref<4xf32>, i1) -> ()
  func.call_indirect %f(%a, %no) : (memref<4xf32>, i1) -> ()
  %x = memref.load %a[%c0] : memref<4xf32>
  return %x : f32
}
// CHECK-LABEL: func.func private @dispatch(
// CHECK: scf.index_switch
// CHECK: call @keep
// CHECK-LABEL: @main(
// CHECK-NOT: call_indirect

// -----

// So a write through the result of an indirect call reaches the argument.
!M = memref<f32>
func.func private @same(%m: !M) -> !M {
  return %m : !M
}
func.func private @fresh(%m: !M) -> !M {
  %new = memref.alloc() : !M
  return %new : !M
}
func.func private @apply(%f: (!M) -> !M, %m: !M) -> !M {
  %r = func.call_indirect %f(%m) : (!M) -> !M
  return %r : !M
}
func.func @main(%c: i1, %m: !M, %x: f32) {
  %same = func.constant @same : (!M) -> !M
  %fresh = func.constant @fresh : (!M) -> !M
  %f = arith.select %c, %same, %fresh : (!M) -> !M
  %r = call @apply(%f, %m) : ((!M) -> !M, !M) -> !M
  memref.store %x, %r[] : !M
  return
}
// CHECK-LABEL: @apply(%f: index
// CHECK-NOT: memref.copy
// CHECK-LABEL: @main(

// -----

// A device copies only dense buffers, so a strided view is cloned with what lies between.
func.func @main(%x: f32) -> (memref<8xf32>, memref<4xf32, strided<[2]>>) {
  %a = gpu.alloc () : memref<8xf32>
  gpu.memset %a, %x : memref<8xf32>, f32
  %s = memref.subview %a[0] [4] [2] : memref<8xf32> to memref<4xf32, strided<[2]>>
  return %a, %s : memref<8xf32>, memref<4xf32, strided<[2]>>
}
// CHECK-LABEL: @main(
// CHECK: gpu.memcpy {{.*}} : memref<?xf32>, memref<?xf32>

// -----

// A callee says whether it has stored an address, which to it is only a number.
memref.global "private" @g : memref<index>
func.func private @keep(%p: index, %c: i1) {
  scf.if %c {
  %g = memref.get_global @g : memref<index>
  memref.store %p, %g[] : memref<index>
  }
  return
}
func.func @main() {
  %c = arith.constant false
  %a = memref.alloc() : memref<f32>
  %i = memref.extract_aligned_pointer_as_index %a : memref<f32> -> index
  call @keep(%i, %c) : (index, i1) -> ()
  return
}
// CHECK-LABEL: @keep(
// CHECK-SAME: -> i1
// CHECK-LABEL: @main(
// CHECK: scf.if
// CHECK-NEXT: memref.dealloc %a

// -----

// Two results of a public function may be one buffer, which is then retained.
func.func @twice(%x: f32) -> (memref<f32>, memref<f32>) {
  %a = gpu.alloc () : memref<f32>
  memref.store %x, %a[] : memref<f32>
  return %a, %a : memref<f32>, memref<f32>
}
func.func @main(%x: f32) -> f32 {
  %true = arith.constant true
  %one, %other = call @twice(%x) : (f32) -> (memref<f32>, memref<f32>)
  %kept = bufferization.dealloc (%one : memref<f32>) if (%true) retain (%other : memref<f32>)
  %y = memref.load %other[] : memref<f32>
  return %y : f32
}
// CHECK-LABEL: @main(
// CHECK-NOT: dealloc
// CHECK: memref.load
// CHECK-NEXT: gpu.dealloc

// -----

// MLIR lowers no allocation whose layout is an affine map, so a clone is a cast.
func.func @main(%x: memref<4x8xf32>) -> memref<8x4xf32, affine_map<(d0, d1) -> (d1 * 8 + d0)>> {
  %t = memref.transpose %x (d0, d1) -> (d1, d0) : memref<4x8xf32> to memref<8x4xf32, affine_map<(d0, d1) -> (d1 * 8 + d0)>>
  return %t : memref<8x4xf32, affine_map<(d0, d1) -> (d1 * 8 + d0)>>
}
// CHECK: memref.reinterpret_cast
// CHECK: memref.cast
