// RUN: bufferkit-opt %s --split-input-file --allow-unregistered-dialect -p buffer-deallocation-pipeline > %t
// RUN: filecheck %s --input-file %t
// RUN: %if FileCheck %{ FileCheck %s --input-file %t --implicit-check-not .dealloc %}

// An unknown op uses its operands, and its results may be views of them.
func.func @may_alias() {
  %a = memref.alloc() : memref<4xf32>
  %b = "other.view"(%a) : (memref<4xf32>) -> memref<4xf32>
  "other.use"(%b) : (memref<4xf32>) -> ()
  return
}
// CHECK-LABEL: @may_alias(
// CHECK: "other.use"
// CHECK-NEXT: memref.dealloc %a

// -----

// Its regions borrow the buffers from outside, and free their own.
func.func @region() {
  %a = memref.alloc() : memref<4xf32>
  "other.region"() ({
    %own = memref.alloc() : memref<4xf32>
    memref.copy %a, %own : memref<4xf32> to memref<4xf32>
    "other.end"() : () -> ()
  }) : () -> ()
  return
}
// CHECK-LABEL: @region(
// CHECK: memref.copy %a, %own
// CHECK-NEXT: memref.dealloc %own
// CHECK-NEXT: "other.end"
// CHECK-NEXT: })
// CHECK-NEXT: memref.dealloc %a

// -----

// A result of a type that bufferkit does not know may refer to the buffer.
// CHECK-LABEL: @opaque_result
// CHECK: "other.use"
// CHECK-NEXT: memref.dealloc %a
func.func @opaque_result() {
  %a = memref.alloc() : memref<4xf32>
  %handle = "other.wrap"(%a) : (memref<4xf32>) -> !other.handle
  "other.use"(%handle) : (!other.handle) -> ()
  return
}

// -----

// An unknown op may use a buffer until the last unknown op of its block.
func.func @main() {
  %a = memref.alloc() : memref<4xf32>
  "lib.start"(%a) : (memref<4xf32>) -> ()
  "lib.finish"() : () -> ()
  return
}
// CHECK-LABEL: @main(
// CHECK: "lib.finish"
// CHECK-NEXT: memref.dealloc %a

// -----

// Those in a callee or in a region count too.
func.func private @start(%m: memref<4xf32>) {
  "lib.start"(%m) : (memref<4xf32>) -> ()
  return
}
func.func @nested(%c: i1) {
  %a = memref.alloc() : memref<4xf32>
  call @start(%a) : (memref<4xf32>) -> ()
  scf.if %c {
    "lib.finish"() : () -> ()
  }
  return
}
// CHECK-LABEL: @nested(
// CHECK: "lib.finish"
// CHECK-NEXT: }
// CHECK-NEXT: memref.dealloc %a
