// RUN: bufferkit-opt %s --split-input-file -p thread-sync | filecheck %s
// RUN: bufferkit-run %s --split-input-file --all-entries --random-inputs --runs 3 -q --compare -p thread-sync

// A multiplicative hash wraps, so threads collide.
// CHECK-LABEL: @hash(
// CHECK: memref.load
// CHECK: gpu.barrier
// CHECK-NEXT: memref.store
!g = memref<64xi32>
gpu.module @m {
  gpu.func @hash(%d: !g, %out: !g, %seed: i32) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %i1 = arith.constant 1 : i32
    %i26 = arith.constant 26 : i32
    %i1640531527 = arith.constant 1640531527 : i32
    %own = arith.index_cast %t : index to i32
    %sum = arith.addi %seed, %own : i32
    %hash = arith.muli %sum, %i1640531527 : i32
    %top = arith.shrui %hash, %i26 : i32
    %j = arith.index_cast %top : i32 to index
    %x = memref.load %d[%j] : !g
    memref.store %i1, %d[%j] : !g
    memref.store %x, %out[%t] : !g
    gpu.return
  }
}

// -----

// A sum that wraps still keeps the threads apart.
// CHECK-LABEL: @rotation(
// CHECK-NOT: gpu.barrier
// CHECK: gpu.return
!g = memref<64xi32>
gpu.module @m {
  gpu.func @rotation(%d: !g, %out: !g, %seed: i32) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %i1 = arith.constant 1 : i32
    %i64 = arith.constant 64 : i32
    %own = arith.index_cast %t : index to i32
    %sum = arith.addi %seed, %own : i32
    %low = arith.remui %sum, %i64 : i32
    %j = arith.index_cast %low : i32 to index
    %x = memref.load %d[%j] : !g
    memref.store %i1, %d[%j] : !g
    memref.store %x, %out[%t] : !g
    gpu.return
  }
}

// -----

// A carried integer wraps too: it is negative in the second iteration.
// CHECK-LABEL: @carried(
// CHECK: memref.load
// CHECK: gpu.barrier
// CHECK-NEXT: memref.store
!g = memref<64xi32>
gpu.module @m {
  gpu.func @carried(%d: !g) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %i0 = arith.constant 0 : i32
    %i1 = arith.constant 1 : i32
    %i2147483647 = arith.constant 2147483647 : i32
    %mirror = affine.apply affine_map<(t) -> (63 - t)>(%t)
    %last = scf.for %k = %c0 to %c2 step %c1 iter_args(%count = %i2147483647) -> i32 {
      %wrapped = arith.cmpi slt, %count, %i0 : i32
      scf.if %wrapped {
        %x = memref.load %d[%mirror] : !g
        memref.store %x, %d[%t] : !g
      }
      %next = arith.addi %count, %i1 : i32
      scf.yield %next : i32
    }
    gpu.return
  }
}

// -----

// An unsigned loop counts on into the numbers that read as negative.
// CHECK-LABEL: @unsigned(
// CHECK: memref.load
// CHECK: gpu.barrier
// CHECK-NEXT: memref.store
!g = memref<64xi32>
gpu.module @m {
  gpu.func @unsigned(%d: !g) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %mirror = affine.apply affine_map<(t) -> (63 - t)>(%t)
    %zero = arith.constant 0 : i8
    %one = arith.constant 1 : i8
    %last = arith.constant 199 : i8
    %end = arith.constant 200 : i8
    scf.for unsigned %k = %zero to %end step %one : i8 {
      %is_last = arith.cmpi eq, %k, %last : i8
      scf.if %is_last {
        %x = memref.load %d[%mirror] : !g
        memref.store %x, %d[%t] : !g
      }
    }
    gpu.return
  }
}

// -----

// An unsigned step with its top bit set survives when the guard moves into the loop.
// CHECK-LABEL: @large_step(
// CHECK: arith.maxui
// CHECK: gpu.barrier
!g = memref<64xi32>
gpu.module @m {
  gpu.func @large_step(%d: !g) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c5 = arith.constant 5 : index
    %i1 = arith.constant 1 : i32
    %mirror = affine.apply affine_map<(t) -> (63 - t)>(%t)
    %zero = arith.constant 0 : i8
    %step = arith.constant 130 : i8
    %end = arith.constant 140 : i8
    %some = arith.cmpi ne, %t, %c5 : index
    scf.if %some {
      scf.for unsigned %k = %zero to %end step %step : i8 {
        %x = memref.load %d[%mirror] : !g
        %y = arith.addi %x, %i1 : i32
        memref.store %y, %d[%t] : !g
      }
    }
    gpu.return
  }
}
