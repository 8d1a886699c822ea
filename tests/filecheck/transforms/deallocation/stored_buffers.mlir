// RUN: bufferkit-opt %s --split-input-file -p buffer-deallocation-pipeline > %t
// RUN: filecheck %s --input-file %t
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 4 -q --compare -p buffer-deallocation-pipeline
// RUN: bufferkit-opt %t --split-input-file -p buffer-deallocation-pipeline | diff - %t
// RUN: %if mlir-opt %{ mlir-opt %t --split-input-file -o /dev/null %}

// A buffer that is made once is freed after the last use of its table, with no list.
func.func private @put(%tab: memref<memref<4xf32>>, %a: memref<4xf32>) {
  memref.store %a, %tab[] : memref<memref<4xf32>>
  return
}
func.func @main() -> f32 {
  %c0 = arith.constant 0 : index
  %f1 = arith.constant 1.0 : f32
  %tab = memref.alloca() : memref<memref<4xf32>>
  %a = memref.alloc() : memref<4xf32>
  linalg.fill ins(%f1 : f32) outs(%a : memref<4xf32>)
  call @put(%tab, %a) : (memref<memref<4xf32>>, memref<4xf32>) -> ()
  %b = memref.load %tab[] : memref<memref<4xf32>>
  %x = memref.load %b[%c0] : memref<4xf32>
  return %x : f32
}
// CHECK-LABEL: @main(
// CHECK-NOT: %list
// CHECK: %x = memref.load %b
// CHECK-NEXT: memref.dealloc %a

// -----

// What a callee loads from the table keeps the buffer alive.
func.func private @get(%tab: memref<memref<4xf32>>) -> memref<4xf32> {
  %a = memref.load %tab[] : memref<memref<4xf32>>
  return %a : memref<4xf32>
}
func.func @main() -> f32 {
  %c0 = arith.constant 0 : index
  %f1 = arith.constant 1.0 : f32
  %f2 = arith.constant 2.0 : f32
  %tab = memref.alloca() : memref<memref<4xf32>>
  %a = memref.alloc() : memref<4xf32>
  linalg.fill ins(%f1 : f32) outs(%a : memref<4xf32>)
  memref.store %a, %tab[] : memref<memref<4xf32>>
  %b = call @get(%tab) : (memref<memref<4xf32>>) -> memref<4xf32>
  %z = memref.alloc() : memref<4xf32>
  linalg.fill ins(%f2 : f32) outs(%z : memref<4xf32>)
  %x = memref.load %b[%c0] : memref<4xf32>
  %y = memref.load %z[%c0] : memref<4xf32>
  %s = arith.addf %x, %y : f32
  return %s : f32
}
// CHECK-LABEL: @main(
// CHECK: %x = memref.load %b
// CHECK-NEXT: memref.dealloc %a

// -----

// So does an address in a local cell.
func.func private @f(%p: index) -> index {
  return %p : index
}
func.func @main(%in: memref<4xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %a = memref.alloc() : memref<4xf32>
  memref.copy %in, %a : memref<4xf32> to memref<4xf32>
  %log = memref.alloca() : memref<index>
  %p = memref.extract_aligned_pointer_as_index %a : memref<4xf32> -> index
  memref.store %p, %log[] : memref<index>
  %x = memref.load %a[%c0] : memref<4xf32>
  return %x : f32
}
// CHECK-LABEL: @main(
// CHECK: %x = memref.load %a
// CHECK-NEXT: memref.dealloc %a

// -----

// The buffers of a loop are noted in a list.
func.func @main() -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %f1 = arith.constant 1.0 : f32
  %tab = memref.alloca() : memref<2xmemref<4xf32>>
  scf.for %i = %c0 to %c2 step %c1 {
    %a = memref.alloc() : memref<4xf32>
    linalg.fill ins(%f1 : f32) outs(%a : memref<4xf32>)
    memref.store %a, %tab[%i] : memref<2xmemref<4xf32>>
  }
  %b = memref.load %tab[%c1] : memref<2xmemref<4xf32>>
  %x = memref.load %b[%c0] : memref<4xf32>
  return %x : f32
}
// CHECK-LABEL: @main(
// CHECK: %list = memref.alloc
// CHECK: %x = memref.load %b
// CHECK: scf.for
// CHECK-NEXT: [[ENTRY:%[a-z0-9_]+]] = memref.load
// CHECK-NEXT: memref.dealloc [[ENTRY]]

// -----

// A free in the input strikes its buffer off the list.
func.func @main(%c: i1) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %f0 = arith.constant 0.0 : f32
  %tab = memref.alloca() : memref<2xmemref<4xf32>>
  %a = memref.alloc() : memref<4xf32>
  %b = memref.alloc() : memref<4xf32>
  memref.store %a, %tab[%c0] : memref<2xmemref<4xf32>>
  memref.store %b, %tab[%c1] : memref<2xmemref<4xf32>>
  %l = memref.load %tab[%c0] : memref<2xmemref<4xf32>>
  memref.dealloc %l : memref<4xf32>
  return %f0 : f32
}
// CHECK-LABEL: @main(
// CHECK: memref.extract_aligned_pointer_as_index %l
// CHECK: memref.dealloc %l

// -----

// A callee that allocates or frees takes the list. A realloc frees the entry that it replaces.
func.func private @grow(%tab: memref<memref<?xf32>>, %n: index) {
  %old = memref.load %tab[] : memref<memref<?xf32>>
  %new = memref.realloc %old(%n) : memref<?xf32> to memref<?xf32>
  memref.store %new, %tab[] : memref<memref<?xf32>>
  return
}
func.func @main() -> f32 {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %f1 = arith.constant 1.0 : f32
  %tab = memref.alloca() : memref<memref<?xf32>>
  %a = memref.alloc(%c2) : memref<?xf32>
  memref.store %f1, %a[%c0] : memref<?xf32>
  memref.store %a, %tab[] : memref<memref<?xf32>>
  call @grow(%tab, %c4) : (memref<memref<?xf32>>, index) -> ()
  %b = memref.load %tab[] : memref<memref<?xf32>>
  %x = memref.load %b[%c0] : memref<?xf32>
  memref.dealloc %b : memref<?xf32>
  return %x : f32
}
// CHECK-LABEL: @grow(
// CHECK-SAME: memref<2xi64>
// CHECK: memref.dealloc %old
// CHECK-LABEL: @main(
// CHECK: call @grow(%tab, %c4, %list_header, %list)

// -----

// Parallel iterations append to room that is reserved before they start. Each allocator has a list.
func.func @main(%x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %rows = memref.alloc() : memref<10xmemref<f32>>
  %rest = memref.subview %rows[1] [9] [1] : memref<10xmemref<f32>> to memref<9xmemref<f32>, strided<[1], offset: 1>>
  %first = gpu.alloc () : memref<f32>
  memref.store %first, %rows[%c0] : memref<10xmemref<f32>>
  scf.parallel (%i) = (%c0) to (%c9) step (%c1) {
    %row = memref.alloc() : memref<f32>
    memref.store %x, %row[] : memref<f32>
    memref.store %row, %rest[%i] : memref<9xmemref<f32>, strided<[1], offset: 1>>
  }
  %last = memref.load %rows[%c9] : memref<10xmemref<f32>>
  %y = memref.load %last[] : memref<f32>
  return %y : f32
}
// CHECK-LABEL: @main(
// CHECK: scf.parallel
// CHECK: memref.atomic_rmw addi
// CHECK: gpu.dealloc %first

// -----

// An entry that goes to the caller is cloned, and one that is moved to a global stays there.
memref.global "private" @kept : memref<memref<f32>> = uninitialized
func.func @main(%c: i1, %x: f32) -> memref<f32> {
  %table = memref.alloca() : memref<memref<f32>>
  %a = memref.alloc() : memref<f32>
  memref.store %x, %a[] : memref<f32>
  memref.store %a, %table[] : memref<memref<f32>>
  %entry = memref.load %table[] : memref<memref<f32>>
  scf.if %c {
    %kept = memref.get_global @kept : memref<memref<f32>>
    memref.store %entry, %kept[] : memref<memref<f32>>
  }
  return %entry : memref<f32>
}
// CHECK-LABEL: @main(
// CHECK: memref.copy %entry, [[CLONE:%[a-z0-9_]+]]
// CHECK: return [[CLONE]]

// -----

// A registration ends before the free.
func.func @main(%x: f32) -> f32 {
  %a = memref.alloc() : memref<f32>
  %u = memref.cast %a : memref<f32> to memref<*xf32>
  gpu.host_register %u : memref<*xf32>
  memref.store %x, %a[] : memref<f32>
  %y = memref.load %a[] : memref<f32>
  return %y : f32
}
// CHECK-LABEL: @main(
// CHECK: %y = memref.load
// CHECK-NEXT: gpu.host_unregister %u
// CHECK-NEXT: memref.dealloc %a
