// RUN: bufferkit-opt %s --split-input-file -p thread-sync | filecheck %s
// RUN: bufferkit-run %s --split-input-file --all-entries --random-inputs --runs 3 -q --compare -p thread-sync

// Rows overlap if their run-time stride is short.
// CHECK-LABEL: @strides(
// CHECK: memref.load
// CHECK: gpu.barrier
// CHECK-NEXT: memref.store
!g = memref<64xi32>
!rows = memref<16x4xi32, strided<[?, 1]>>
gpu.module @m {
  gpu.func @strides(%d: !g, %out: !g, %n: index) kernel
      attributes {known_block_size = array<i32: 16, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %i1 = arith.constant 1 : i32
    %stride = arith.remui %n, %c4 : index
    %rows = memref.reinterpret_cast %d to offset: [0], sizes: [16, 4], strides: [%stride, 1] : !g to !rows
    %x = memref.load %rows[%t, %c0] : !rows
    memref.store %i1, %rows[%t, %stride] : !rows
    memref.store %x, %out[%t] : !g
    gpu.return
  }
}

// -----

// A pointer from a table is the shared buffer, although its type does not say so.
// CHECK-LABEL: @table(
// CHECK: memref.store %own
// CHECK: gpu.barrier
// CHECK-NEXT: %{{.*}} = memref.load
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @table(%d: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %mirror = affine.apply affine_map<(t) -> (63 - t)>(%t)
    %own = arith.index_cast %t : index to i32
    %table = memref.alloca() : memref<!g>
    %generic = memref.memory_space_cast %s : !s to !g
    memref.store %generic, %table[] : memref<!g>
    %p = memref.load %table[] : memref<!g>
    memref.store %own, %p[%t] : !g
    %x = memref.load %s[%mirror] : !s
    memref.store %x, %d[%t] : !g
    gpu.return
  }
}

// -----

// A copy that reads what another thread's copy writes goes through the thread's own memory.
// CHECK-LABEL: @copy(
// CHECK: %[[OWN:.*]] = memref.alloca
// CHECK: memref.copy %from, %[[OWN]]
// CHECK-NEXT: gpu.barrier
// CHECK-NEXT: memref.copy %[[OWN]], %into
!g = memref<64xi32>
!one = memref<1xi32, strided<[1], offset: ?>>
gpu.module @m {
  gpu.func @copy(%d: !g) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %mirror = affine.apply affine_map<(t) -> (63 - t)>(%t)
    %from = memref.subview %d[%t] [1] [1] : !g to !one
    %into = memref.subview %d[%mirror] [1] [1] : !g to !one
    memref.copy %from, %into : !one to !one
    gpu.return
  }
}

// -----

// So does a copy whose size only the run decides.
// CHECK-LABEL: @sized_copy(
// CHECK: %[[OWN:.*]] = memref.alloc(
// CHECK: gpu.barrier
// CHECK: memref.dealloc %[[OWN]]
!g = memref<64xi32>
gpu.module @m {
  gpu.func @sized_copy(%d: !g, %n: index) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c2 = arith.constant 2 : index
    %mirror = affine.apply affine_map<(t) -> (63 - t)>(%t)
    %size = arith.remui %n, %c2 : index
    %from = memref.subview %d[%t] [%size] [1] : !g to memref<?xi32, strided<[1], offset: ?>>
    %into = memref.subview %d[%mirror] [%size] [1] : !g to memref<?xi32, strided<[1], offset: ?>>
    memref.copy %from, %into : memref<?xi32, strided<[1], offset: ?>> to memref<?xi32, strided<[1], offset: ?>>
    gpu.return
  }
}

// -----

// A thread may hand its heap memory to another, and then must not free it under that one's load.
// CHECK-LABEL: @handed_over(
// CHECK: memref.load %theirs
// CHECK: gpu.barrier
// CHECK-NEXT: memref.dealloc %mine
!table = memref<64xmemref<i32>, 3>
gpu.module @m {
  gpu.func @handed_over(%d: memref<64xi32>) workgroup(%table: !table) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %mirror = affine.apply affine_map<(t) -> (63 - t)>(%t)
    %own = arith.index_cast %t : index to i32
    %mine = memref.alloc() : memref<i32>
    memref.store %mine, %table[%t] : !table
    %theirs = memref.load %table[%mirror] : !table
    memref.store %own, %mine[] : memref<i32>
    %x = memref.load %theirs[] : memref<i32>
    memref.store %x, %d[%t] : memref<64xi32>
    memref.dealloc %mine : memref<i32>
    gpu.return
  }
}
