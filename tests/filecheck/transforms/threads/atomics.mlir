// RUN: bufferkit-opt %s --split-input-file -p 'thread-sync{remove-redundant=true}' | filecheck %s
// RUN: bufferkit-run %s --split-input-file --all-entries --random-inputs --runs 3 -q --compare -p 'thread-sync{remove-redundant=true}'

// Atomics that commute, and whose results are unused, need no barrier.
// CHECK-LABEL: @commute(
// CHECK-NOT: gpu.barrier
// CHECK: gpu.return
!g = memref<64xi32>
gpu.module @m {
  gpu.func @commute(%d: !g) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %i1 = arith.constant 1 : i32
    %own = arith.index_cast %t : index to i32
    %a = memref.atomic_rmw addi %i1, %d[%c0] : (i32, !g) -> i32
    gpu.barrier
    %b = memref.atomic_rmw addi %own, %d[%c0] : (i32, !g) -> i32
    gpu.return
  }
}

// -----

// A result shows the order, so every thread must have added before any looks.
// CHECK-LABEL: @result(
// CHECK: atomic_rmw
// CHECK: gpu.barrier
// CHECK-NEXT: %{{.*}} = memref.atomic_rmw
!g = memref<64xi32>
gpu.module @m {
  gpu.func @result(%d: !g, %out: !g) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %i0 = arith.constant 0 : i32
    %i1 = arith.constant 1 : i32
    %a = memref.atomic_rmw addi %i1, %d[%c0] : (i32, !g) -> i32
    %b = memref.atomic_rmw addi %i0, %d[%c0] : (i32, !g) -> i32
    memref.store %b, %out[%t] : !g
    gpu.return
  }
}

// -----

// Two exchanges do not commute, and the author's barrier between them stays.
// CHECK-LABEL: @exchange(
// CHECK: atomic_rmw
// CHECK: gpu.barrier
// CHECK-NEXT: %{{.*}} = memref.atomic_rmw
!g = memref<64xi32>
gpu.module @m {
  gpu.func @exchange(%d: !g) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %i1 = arith.constant 1 : i32
    %i2 = arith.constant 2 : i32
    %a = memref.atomic_rmw assign %i1, %d[%c0] : (i32, !g) -> i32
    gpu.barrier
    %b = memref.atomic_rmw assign %i2, %d[%c0] : (i32, !g) -> i32
    gpu.return
  }
}

// -----

// Nothing says that an atomic with a region commutes with its own next iteration.
// CHECK-LABEL: @region(
// CHECK: scf.for
// CHECK: gpu.barrier
!g = memref<64xi32>
gpu.module @m {
  gpu.func @region(%d: !g) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %i3 = arith.constant 3 : i32
    scf.for %k = %c1 to %c3 step %c1 {
      %step = arith.index_cast %k : index to i32
      %a = memref.generic_atomic_rmw %d[%c0] : !g {
      ^bb0(%old: i32):
        %scaled = arith.muli %old, %i3 : i32
        %new = arith.addi %scaled, %step : i32
        memref.atomic_yield %new : i32
      }
    }
    gpu.return
  }
}
