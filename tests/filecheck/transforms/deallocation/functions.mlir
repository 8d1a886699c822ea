// RUN: bufferkit-opt %s --split-input-file -p buffer-deallocation-pipeline > %t
// RUN: filecheck %s --input-file %t
// RUN: %if FileCheck %{ FileCheck %s --input-file %t --implicit-check-not .dealloc %}
// RUN: xdsl-opt -f bufferkit -t bufferkit %s --split-input-file -p buffer-deallocation-pipeline | filecheck %s
// RUN: bufferkit-run %t --split-input-file --all-entries --random-inputs --runs 12 --stub-externals --allow-undefined-outputs -q

// A public function hands over a new buffer as it is, and names its allocator.
func.func @named() -> memref<4xf32> {
  %device = gpu.alloc () : memref<4xf32>
  return %device : memref<4xf32>
}
// CHECK-LABEL: @named(
// CHECK-SAME: {bufferkit.allocator = "gpu.alloc"}
// CHECK-NEXT: gpu.alloc
// CHECK-NEXT: return %device

// -----

// Its results alias neither an argument nor each other.
func.func @distinct(%data: memref<4xf32>) -> (memref<4xf32>, memref<4xf32>, memref<4xf32>) {
  %a = memref.alloc() : memref<4xf32>
  memref.copy %data, %a : memref<4xf32> to memref<4xf32>
  return %a, %a, %data : memref<4xf32>, memref<4xf32>, memref<4xf32>
}
// CHECK-LABEL: @distinct(
// CHECK: memref.copy %data, %a
// CHECK-NEXT: [[SECOND:%[a-z0-9_]+]] = memref.alloc
// CHECK-NEXT: memref.copy %a, [[SECOND]]
// CHECK-NEXT: [[THIRD:%[a-z0-9_]+]] = memref.alloc
// CHECK-NEXT: memref.copy %data, [[THIRD]]
// CHECK-NEXT: return %a, [[SECOND]], [[THIRD]]

// -----

// A buffer of another allocator is cloned into the named one.
func.func @into_named(%data: memref<4xf32>) -> (memref<4xf32> {bufferkit.allocator = "gpu.alloc"}) {
  %host = memref.alloc() : memref<4xf32>
  memref.copy %data, %host : memref<4xf32> to memref<4xf32>
  return %host : memref<4xf32>
}
// CHECK-LABEL: @into_named(
// CHECK: [[CLONE:%[a-z0-9_]+]] = gpu.alloc
// CHECK-NEXT: gpu.memcpy [[CLONE]], %host
// CHECK-NEXT: memref.dealloc %host
// CHECK-NEXT: return [[CLONE]]

// -----

// The result of an external function is freed by the allocator that it names.
func.func private @make() -> (memref<4xf32>, memref<4xf32> {bufferkit.allocator = "gpu.alloc"})
func.func @external() {
  %host, %device = call @make() : () -> (memref<4xf32>, memref<4xf32>)
  return
}
// CHECK-LABEL: @external(
// CHECK: call @make
// CHECK-NEXT: gpu.dealloc %device
// CHECK-NEXT: memref.dealloc %host

// -----

// A private function returns a flag rather than a clone.
func.func private @maybe_new(%c: i1, %data: memref<4xf32>) -> memref<4xf32> {
  %r = scf.if %c -> memref<4xf32> {
    %a = memref.alloc() : memref<4xf32>
    scf.yield %a : memref<4xf32>
  } else {
    scf.yield %data : memref<4xf32>
  }
  return %r : memref<4xf32>
}
func.func @caller(%c: i1, %data: memref<4xf32>) {
  %r = call @maybe_new(%c, %data) : (i1, memref<4xf32>) -> memref<4xf32>
  memref.copy %data, %r : memref<4xf32> to memref<4xf32>
  return
}
// CHECK-LABEL: @maybe_new(
// CHECK-SAME: -> (memref<4xf32>, i1)
// CHECK-NOT: memref.copy
// CHECK: func.func @caller
// CHECK: memref.copy %data, %r
// CHECK-NEXT: scf.if
// CHECK-NEXT: memref.dealloc %r

// -----

// A recursive function that always returns a new buffer needs no flag.
func.func private @recurse(%deeper: i1) -> memref<4xf32> {
  %no = arith.constant false
  %a = memref.alloc() : memref<4xf32>
  %r = scf.if %deeper -> memref<4xf32> {
    %inner = func.call @recurse(%no) : (i1) -> memref<4xf32>
    scf.yield %inner : memref<4xf32>
  } else {
    scf.yield %a : memref<4xf32>
  }
  return %r : memref<4xf32>
}
func.func @start(%deeper: i1) {
  %r = call @recurse(%deeper) : (i1) -> memref<4xf32>
  return
}
// CHECK-LABEL: @recurse(
// CHECK-SAME: -> memref<4xf32> {
// CHECK: scf.if %deeper
// CHECK-NEXT: memref.dealloc %a
// CHECK: %r = call @recurse
// CHECK-NEXT: memref.dealloc %r

// -----

// A function whose address leaves the module keeps the public contract.
func.func private @identity(%m: memref<4xf32>) -> memref<4xf32> {
  return %m : memref<4xf32>
}
func.func @address() -> ((memref<4xf32>) -> memref<4xf32>) {
  %f = func.constant @identity : (memref<4xf32>) -> memref<4xf32>
  return %f : (memref<4xf32>) -> memref<4xf32>
}
// CHECK-LABEL: @identity(
// CHECK-NEXT: [[CLONE:%[a-z0-9_]+]] = memref.alloc
// CHECK-NEXT: memref.copy %m, [[CLONE]]
// CHECK-NEXT: return [[CLONE]]

// -----

// An indirect call stays if all that it may run returns a new buffer.
func.func private @new() -> memref<4xf32> {
  %a = memref.alloc() : memref<4xf32>
  return %a : memref<4xf32>
}
func.func @indirect() {
  %f = func.constant @new : () -> memref<4xf32>
  %r = func.call_indirect %f() : () -> memref<4xf32>
  return
}
// CHECK: call_indirect
// CHECK-NEXT: memref.dealloc %r

// -----

// A buffer that the callee frees is not freed again.
func.func private @consume(%m: memref<4xf32>) {
  memref.dealloc %m : memref<4xf32>
  return
}
func.func @give() {
  %a = memref.alloc() : memref<4xf32>
  call @consume(%a) : (memref<4xf32>) -> ()
  return
}
// CHECK-LABEL: @consume(
// CHECK-NEXT: memref.dealloc %m
// CHECK: call @consume
// CHECK-NEXT: return
