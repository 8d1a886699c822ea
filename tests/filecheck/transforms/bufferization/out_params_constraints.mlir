// RUN: bufferkit-opt %s --split-input-file -p buffer-results-to-out-params | filecheck %s
// RUN: bufferkit-opt %s --split-input-file -p 'buffer-results-to-out-params{hoist-static-allocs=true}' | filecheck %s
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 4 -q --compare -p buffer-deallocation-pipeline,buffer-results-to-out-params

// The caller reaches past the view that it was given.
// CHECK-LABEL: func.func private @window
// CHECK-SAME: -> memref<4xf32>
!m = memref<4xf32>
func.func private @window(%x: f32) -> !m {
  %a = memref.alloc() : memref<8xf32>
  linalg.fill ins(%x : f32) outs(%a : memref<8xf32>)
  %v = memref.reinterpret_cast %a to offset: [0], sizes: [4], strides: [1] : memref<8xf32> to !m
  return %v : !m
}
func.func @main(%x: f32) -> f32 {
  %c7 = arith.constant 7 : index
  %v = call @window(%x) : (f32) -> !m
  %w = memref.reinterpret_cast %v to offset: [0], sizes: [8], strides: [1] : !m to memref<8xf32>
  %r = memref.load %w[%c7] : memref<8xf32>
  return %r : f32
}

// -----

// The new buffer is aligned as the strictest of the old ones.
// CHECK-LABEL: func.func private @aligned
// CHECK: func.func @main
// CHECK: memref.alloc() {alignment = 256 : i64}
// CHECK-NEXT: call @aligned
func.func private @aligned(%x: f32, %c: i1) -> memref<4xf32> {
  cf.cond_br %c, ^a, ^b
^a:
  %a = memref.alloc() : memref<4xf32>
  linalg.fill ins(%x : f32) outs(%a : memref<4xf32>)
  return %a : memref<4xf32>
^b:
  %b = memref.alloc() {alignment = 256} : memref<4xf32>
  %e = memref.assume_alignment %b, 256 : memref<4xf32>
  linalg.fill ins(%x : f32) outs(%e : memref<4xf32>)
  return %b : memref<4xf32>
}
func.func @main(%x: f32, %c: i1) -> f32 {
  %c0 = arith.constant 0 : index
  %v = call @aligned(%x, %c) : (f32, i1) -> memref<4xf32>
  %r = memref.load %v[%c0] : memref<4xf32>
  return %r : f32
}

// -----

// Another function frees it, and so counts on its allocator.
// CHECK-LABEL: func.func private @make
// CHECK-SAME: -> memref<4xf32>
!m = memref<4xf32>
func.func private @make(%x: f32) -> !m {
  %a = gpu.alloc() : !m
  linalg.fill ins(%x : f32) outs(%a : !m)
  return %a : !m
}
func.func private @drop(%a: !m) {
  gpu.dealloc %a : !m
  return
}
func.func @main(%x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %a = call @make(%x) : (f32) -> !m
  %r = memref.load %a[%c0] : !m
  call @drop(%a) : (!m) -> ()
  return %r : f32
}

// -----

// After deallocation, the loop's free may be of this result, which then stays. Before, it need not.
// CHECK-LABEL: func.func private @listed
// CHECK-SAME: memref<4xf32>) {
!m = memref<4xf32>
func.func private @listed(%x: f32) -> !m {
  %new = memref.alloc() : !m
  linalg.fill ins(%x : f32) outs(%new : !m)
  return %new : !m
}
func.func @main(%x: f32, %which: i1) -> f32 {
  %c0 = arith.constant 0 : index
  %result = call @listed(%x) : (f32) -> !m
  %table = memref.alloca() : memref<!m>
  memref.store %result, %table[] : memref<!m>
  %loaded = memref.load %table[] : memref<!m>
  scf.forall (%i) in (2) {
    %either = scf.if %which -> !m {
      scf.yield %loaded : !m
    } else {
      %other = memref.alloc() : !m
      memref.copy %loaded, %other : !m to !m
      scf.yield %other : !m
    }
    %read = memref.load %either[%c0] : !m
  }
  %read = memref.load %loaded[%c0] : !m
  return %read : f32
}

// -----

// The result reaches its free through a function that keeps its own results.
// CHECK-LABEL: func.func private @either
// CHECK-SAME: -> memref<4xf32>
!m = memref<4xf32>
func.func private @new(%c: i1, %x: f32) -> !m {
  %m = scf.if %c -> !m {
    %a = memref.alloc() : !m
    scf.yield %a : !m
  } else {
    %b = gpu.alloc () : !m
    scf.yield %b : !m
  }
  linalg.fill ins(%x : f32) outs(%m : !m)
  return %m : !m
}
func.func private @either(%c: i1, %d: i1, %x: f32, %old: !m) -> !m {
  %r = scf.if %d -> !m {
    %m = func.call @new(%c, %x) : (i1, f32) -> !m
    scf.yield %m : !m
  } else {
    scf.yield %old : !m
  }
  return %r : !m
}
func.func @main(%x: f32, %out: !m) {
  %false = arith.constant false
  %true = arith.constant true
  %r = call @either(%false, %true, %x, %out) : (i1, i1, f32, !m) -> !m
  linalg.add ins(%r, %r : !m, !m) outs(%out : !m)
  return
}

// -----

// Each level of the recursion would allocate before it goes deeper.
// CHECK-LABEL: func.func private @deepest
// CHECK-SAME: -> memref<4xf32>
!m = memref<4xf32>
func.func private @deepest(%depth: index, %x: f32) -> !m {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %is_last = arith.cmpi eq, %depth, %c0 : index
  %r = scf.if %is_last -> !m {
    %m = memref.alloc() : !m
    linalg.fill ins(%x : f32) outs(%m : !m)
    scf.yield %m : !m
  } else {
    %rest = arith.subi %depth, %c1 : index
    %m = func.call @deepest(%rest, %x) : (index, f32) -> !m
    scf.yield %m : !m
  }
  return %r : !m
}
func.func @main(%x: f32, %out: !m) {
  %c9 = arith.constant 9 : index
  %r = call @deepest(%c9, %x) : (index, f32) -> !m
  memref.copy %r, %out : !m to !m
  return
}

// -----

// A write at one index shows at all the others, as it would not in a copy.
// CHECK-LABEL: func.func private @broadcast
// CHECK-SAME: -> memref<4xf32, strided
!any = memref<4xf32, strided<[?], offset: ?>>
func.func private @broadcast() -> !any {
  %m = memref.alloc() : memref<1xf32>
  %same = memref.reinterpret_cast %m to offset: [0], sizes: [4], strides: [0] : memref<1xf32> to memref<4xf32, strided<[0]>>
  %r = memref.cast %same : memref<4xf32, strided<[0]>> to !any
  return %r : !any
}
func.func @main(%x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = call @broadcast() : () -> !any
  memref.store %x, %m[%c0] : !any
  %v = memref.load %m[%c1] : !any
  return %v : f32
}
