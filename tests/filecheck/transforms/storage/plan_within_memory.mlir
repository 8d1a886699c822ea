// RUN: bufferkit-opt %s --split-input-file -p plan-memory | filecheck %s
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --compare -p plan-memory,buffer-deallocation-pipeline
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --max-memory 100000 -p buffer-deallocation-pipeline,plan-memory

// No arena is held across a recursive call.
func.func private @f(%n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %f1 = arith.constant 1.0 : f32
  %a = memref.alloc() : memref<4096xf32>
  memref.store %f1, %a[%c0] : memref<4096xf32>
  %x = memref.load %a[%c0] : memref<4096xf32>
  %go = arith.cmpi sgt, %n, %c0 : index
  %r = scf.if %go -> f32 {
    %m = arith.subi %n, %c1 : index
    %q = func.call @f(%m) : (index) -> f32
    scf.yield %q : f32
  } else {
    scf.yield %x : f32
  }
  %b = memref.alloc() : memref<4096xf32>
  memref.store %r, %b[%c0] : memref<4096xf32>
  %y = memref.load %b[%c0] : memref<4096xf32>
  return %y : f32
}
func.func @main() -> f32 {
  %n = arith.constant 100 : index
  %r = call @f(%n) : (index) -> f32
  return %r : f32
}
// CHECK-LABEL: @f
// CHECK-NOT: arena
// CHECK-LABEL: @main

// -----

// An arm that is not taken costs nothing.
func.func @main(%k: index) -> f32 {
  %c0 = arith.constant 0 : index
  %f1 = arith.constant 1.0 : f32
  %f2 = arith.constant 2.0 : f32
  %a = memref.alloc() : memref<4xf32>
  memref.store %f1, %a[%c0] : memref<4xf32>
  %never = arith.cmpi slt, %k, %c0 : index
  scf.if %never {
    %b = memref.alloc() : memref<17179869184xf32>
    memref.store %f2, %b[%c0] : memref<17179869184xf32>
    %y = memref.load %b[%c0] : memref<17179869184xf32>
    memref.store %y, %a[%c0] : memref<4xf32>
  }
  %x = memref.load %a[%c0] : memref<4xf32>
  return %x : f32
}
// CHECK-LABEL: @main
// CHECK: scf.if
// CHECK-NEXT: memref.alloc

// -----

// A buffer keeps the alignment that a use assumes.
func.func @main() -> f32 {
  %c0 = arith.constant 0 : index
  %f = arith.constant 2.0 : f32
  %one = arith.constant dense<1.0> : vector<4xf32>
  %a = memref.alloc() : memref<3xf32>
  %b = memref.alloc() : memref<4xf32>
  memref.store %f, %a[%c0] : memref<3xf32>
  %v = memref.assume_alignment %b, 16 : memref<4xf32>
  vector.store %one, %v[%c0] {alignment = 16} : memref<4xf32>, vector<4xf32>
  %x = memref.load %a[%c0] : memref<3xf32>
  %y = memref.load %b[%c0] : memref<4xf32>
  %z = arith.addf %x, %y : f32
  return %z : f32
}
// CHECK-LABEL: @main
// CHECK: %arena = memref.alloc

// -----

// Registered buffers keep addresses of their own.
func.func @main(%x: f32) {
  %a = memref.alloc() : memref<f32>
  %u = memref.cast %a : memref<f32> to memref<*xf32>
  gpu.host_register %u : memref<*xf32>
  memref.store %x, %a[] : memref<f32>
  %b = memref.alloc() : memref<f32>
  %v = memref.cast %b : memref<f32> to memref<*xf32>
  gpu.host_register %v : memref<*xf32>
  memref.store %x, %b[] : memref<f32>
  return
}
// CHECK-LABEL: @main
// CHECK-NOT: arena
