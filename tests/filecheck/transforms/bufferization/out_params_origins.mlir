// RUN: bufferkit-opt %s --split-input-file -p 'buffer-results-to-out-params' | filecheck %s
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --compare -p 'buffer-results-to-out-params'
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --compare -p 'buffer-results-to-out-params,buffer-deallocation-pipeline'

// An out-parameter is as aligned as the global that it replaces.
// CHECK-LABEL: func.func @main
// CHECK: memref.alloc() {alignment = 256
memref.global "private" constant @g : memref<4xf32> = dense<1.0> {alignment = 256}
func.func private @mk() -> memref<4xf32> {
  %a = memref.get_global @g : memref<4xf32>
  return %a : memref<4xf32>
}
func.func @main() -> f32 {
  %c0 = arith.constant 0 : index
  %r = call @mk() : () -> memref<4xf32>
  %s = memref.assume_alignment %r, 256 : memref<4xf32>
  %x = memref.load %s[%c0] : memref<4xf32>
  return %x : f32
}

// -----

// A result whose layout a caller counts on stays a result.
// CHECK-LABEL: func.func private @mk() -> memref
func.func private @mk() -> memref<2xf32, strided<[?], offset: ?>> {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %f1 = arith.constant 1.0 : f32
  %a = memref.alloc() : memref<4xf32>
  linalg.fill ins(%f1 : f32) outs(%a : memref<4xf32>)
  %s = memref.subview %a[%c1] [2] [%c2] : memref<4xf32> to memref<2xf32, strided<[?], offset: ?>>
  return %s : memref<2xf32, strided<[?], offset: ?>>
}
func.func @main() -> f32 {
  %c1 = arith.constant 1 : index
  %r = call @mk() : () -> memref<2xf32, strided<[?], offset: ?>>
  %c = memref.cast %r : memref<2xf32, strided<[?], offset: ?>> to memref<2xf32, strided<[2], offset: 1>>
  %x = memref.load %c[%c1] : memref<2xf32, strided<[2], offset: 1>>
  memref.dealloc %r : memref<2xf32, strided<[?], offset: ?>>
  return %x : f32
}

// -----

// So does one that its author frees.
// CHECK-LABEL: func.func private @f
// CHECK-SAME: -> memref<4xf32>
func.func private @f(%a: memref<4xf32>) -> memref<4xf32> {
  %b = memref.alloc() {bufferization.manual_deallocation} : memref<4xf32>
  memref.copy %a, %b : memref<4xf32> to memref<4xf32>
  return %b : memref<4xf32>
}
func.func @main(%in: memref<4xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %r = call @f(%in) : (memref<4xf32>) -> memref<4xf32>
  %x = memref.load %r[%c0] : memref<4xf32>
  memref.dealloc %r : memref<4xf32>
  return %x : f32
}

// -----

// The caller allocates, and does not repeat the callee's realloc.
// CHECK-LABEL: func.func private @grow
// CHECK: func.func @main
// CHECK-NOT: memref.realloc
// CHECK: memref.alloc(%n)
func.func private @grow(%old: memref<?xf32>, %n: index) -> memref<?xf32> {
  %new = memref.realloc %old(%n) : memref<?xf32> to memref<?xf32>
  return %new : memref<?xf32>
}
func.func @main() -> f32 {
  %n = arith.constant 4 : index
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %f1 = arith.constant 1.0 : f32
  %a = memref.alloc(%c2) : memref<?xf32>
  memref.store %f1, %a[%c0] : memref<?xf32>
  %b = call @grow(%a, %n) : (memref<?xf32>, index) -> memref<?xf32>
  %x = memref.load %b[%c0] : memref<?xf32>
  memref.dealloc %b : memref<?xf32>
  return %x : f32
}

// -----

// A result that a caller passes on in one that stays keeps the allocator that its free counts on.
// CHECK-LABEL: func.func private @on_device() -> memref<4xf32>
func.func private @on_device() -> memref<4xf32> {
  %a = gpu.alloc () : memref<4xf32>
  return %a : memref<4xf32>
}
func.func private @twice() -> (memref<4xf32>, memref<4xf32>) {
  %a = call @on_device() : () -> memref<4xf32>
  return %a, %a : memref<4xf32>, memref<4xf32>
}
func.func @main() {
  %a, %b = call @twice() : () -> (memref<4xf32>, memref<4xf32>)
  gpu.dealloc %a : memref<4xf32>
  return
}
