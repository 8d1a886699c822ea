// RUN: bufferkit-opt %s --split-input-file -p thread-sync | filecheck %s
// RUN: bufferkit-run %s --split-input-file --all-entries --random-inputs -q --compare -p thread-sync

// The bound of the inner loop would no longer be an affine dimension.
// CHECK-LABEL: @parallel(
// CHECK-NOT: affine.
// CHECK: gpu.return
!g = memref<64xi32>
gpu.module @m {
  gpu.func @parallel(%data: !g, %out: !g) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    affine.for %i = 0 to affine_map<()[t] -> (t floordiv 16)>()[%t] {
      affine.prefetch %data[%i], read, locality<3>, data : !g
      %x = affine.load %data[63 - symbol(%t)] : !g
      affine.parallel (%j, %k) = (0, 1) to (%i, 3) {
        affine.store %x, %out[symbol(%t)] : !g
      }
      %y = arith.addi %x, %x : i32
      affine.store %y, %data[symbol(%t)] : !g
    }
    gpu.return
  }
}

// -----

// No thread gets to an unreachable end, so it needs no way of its own.
// CHECK-LABEL: @unreachable(
// CHECK: gpu.barrier
!g = memref<64xi32>
gpu.module @m {
  gpu.func @unreachable(%data: !g) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c63 = arith.constant 63 : index
    %fits = arith.cmpi ule, %t, %c63 : index
    cf.cond_br %fits, ^reverse, ^never
  ^never:
    ub.unreachable
  ^reverse:
    %mirror = arith.subi %c63, %t : index
    %x = memref.load %data[%mirror] : !g
    memref.store %x, %data[%t] : !g
    gpu.return
  }
}

// -----

// MLIR cannot lower a memref.alloca_scope that holds a branch, so inlining leaves none.
// CHECK-LABEL: gpu.func @inlined(
// CHECK-NOT: memref.alloca_scope
// CHECK: gpu.return
!g = memref<64xi32>
gpu.module @m {
  func.func private @shift(%data: !g, %t: index, %p: i1) {
    %c0 = arith.constant 0 : index
    scf.if %p {
      %own = memref.alloca() : memref<i32>
      %x = memref.load %data[%c0] : !g
      memref.store %x, %own[] : memref<i32>
      %y = memref.load %own[] : memref<i32>
      memref.store %y, %data[%t] : !g
    }
    return
  }
  gpu.func @inlined(%data: !g) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c16 = arith.constant 16 : index
    %c64 = arith.constant 64 : index
    scf.for %i = %t to %c64 step %c16 {
      %p = arith.cmpi ult, %t, %c16 : index
      func.call @shift(%data, %t, %p) : (!g, index, i1) -> ()
    }
    gpu.return
  }
}

// -----

// Nor does a guard go into one of the kernel's own.
// CHECK-LABEL: @scope(
// CHECK-NOT: memref.alloca_scope
// CHECK: gpu.return
!g = memref<64xi32>
gpu.module @m {
  gpu.func @scope(%data: !g) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c8 = arith.constant 8 : index
    %p = arith.cmpi ult, %t, %c8 : index
    scf.if %p {
      memref.alloca_scope {
        %own = memref.alloca(%c8) : memref<?xi32>
        %x = memref.load %data[%c0] : !g
        memref.store %x, %own[%t] : memref<?xi32>
        %y = memref.load %own[%t] : memref<?xi32>
        memref.store %y, %data[%t] : !g
      }
    }
    gpu.return
  }
}
