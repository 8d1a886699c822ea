// RUN: bufferkit-opt %s --split-input-file -p lift-storage | filecheck %s
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --max-memory 300000 --compare -p lift-storage,buffer-deallocation-pipeline
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --max-memory 300000 --compare -p buffer-deallocation-pipeline,lift-storage

// A loop without an iteration allocates nothing.
func.func @main(%k: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %f0 = arith.constant 0.0 : f32
  %f1 = arith.constant 1.0 : f32
  %big = arith.constant 1099511627776 : index
  %n = arith.muli %k, %big : index
  %trips = arith.subi %k, %k : index
  %r = scf.for %i = %c0 to %trips step %c1 iter_args(%s = %f0) -> f32 {
    %a = memref.alloc(%n) : memref<?xf32>
    memref.store %f1, %a[%c0] : memref<?xf32>
    %x = memref.load %a[%c0] : memref<?xf32>
    memref.dealloc %a : memref<?xf32>
    scf.yield %x : f32
  }
  return %r : f32
}
// CHECK-LABEL: @main
// CHECK: %[[SIZE:.*]] = arith.select
// CHECK-NEXT: memref.alloc(%[[SIZE]])
// CHECK-NEXT: scf.for

// -----

// A large static buffer is allocated before its loop only if the loop and its branch will run.
func.func @main(%n: index, %x: i8) -> i8 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %never = arith.cmpi slt, %n, %c0 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%y = %x) -> i8 {
    %z = scf.if %never -> i8 {
      %a = memref.alloc() : memref<1000000000xi8>
      memref.store %y, %a[%i] : memref<1000000000xi8>
      %v = memref.load %a[%i] : memref<1000000000xi8>
      scf.yield %v : i8
    } else {
      scf.yield %y : i8
    }
    scf.yield %z : i8
  }
  return %r : i8
}
// CHECK-LABEL: @main
// CHECK: scf.if
// CHECK-NEXT: memref.alloc
// CHECK: ub.poison
// CHECK: scf.for
// CHECK-NOT: memref.alloc

// -----

// A large cap on a loaded size is no reason to take that much.
func.func @main(%lens: memref<4xi32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %f0 = arith.constant 0.0 : f32
  %f1 = arith.constant 1.0 : f32
  %r = scf.for %i = %c0 to %c4 step %c1 iter_args(%s = %f0) -> f32 {
    %l = memref.load %lens[%i] : memref<4xi32>
    %cap = arith.constant 8000000 : index
    %li = arith.index_cast %l : i32 to index
    %l1 = arith.maxsi %li, %c1 : index
    %z = arith.minsi %l1, %cap : index
    %a = memref.alloca(%z) : memref<?xf32>
    linalg.fill ins(%f1 : f32) outs(%a : memref<?xf32>)
    %x = memref.load %a[%c0] : memref<?xf32>
    %y = arith.addf %x, %s : f32
    scf.yield %y : f32
  }
  return %r : f32
}
// CHECK-LABEL: @main
// CHECK: scf.for
// CHECK: memref.alloca(%z)

// -----

// A size that is poison outside its guard is not computed there. Its bound stands for it.
func.func @main(%k: index, %n: index, %x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %ok = arith.cmpi ult, %k, %c64 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %x) -> f32 {
    %v = scf.if %ok -> f32 {
      %p = arith.shli %c1, %k : index
      %q = arith.remui %p, %c8 : index
      %s = arith.addi %q, %c1 : index
      %a = memref.alloc(%s) : memref<?xf32>
      memref.store %acc, %a[%c0] : memref<?xf32>
      %y = memref.load %a[%c0] : memref<?xf32>
      memref.dealloc %a : memref<?xf32>
      scf.yield %y : f32
    } else {
      scf.yield %acc : f32
    }
    scf.yield %v : f32
  }
  return %r : f32
}
// CHECK-LABEL: @main
// CHECK: memref.alloc() : memref<8xf32>
// CHECK-NEXT: scf.for

// -----

// The last iteration is the last that the step reaches, not the one before the loop's end.
func.func @main(%x: i8) -> i8 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %far = arith.constant 1099511627776 : index
  %r = scf.for %i = %c0 to %far step %far iter_args(%y = %x) -> i8 {
    %size = arith.addi %i, %c1 : index
    %a = memref.alloc(%size) : memref<?xi8>
    memref.store %y, %a[%i] : memref<?xi8>
    %v = memref.load %a[%i] : memref<?xi8>
    scf.yield %v : i8
  }
  return %r : i8
}
// CHECK-LABEL: @main
// CHECK: memref.alloc
// CHECK-NEXT: scf.for
