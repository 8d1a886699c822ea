// RUN: bufferkit-opt %s -p 'thread-sync{scope=grid}' | filecheck %s
// RUN: bufferkit-run %s --arg n=5 --random-inputs -q --compare -p 'thread-sync{scope=grid}'
// RUN: bufferkit-run %s --arg n=0 --max-steps 20000 --random-inputs -q --compare -p 'thread-sync{scope=grid}'

// For n = 0 no thread passes the guard, and the count of tiles underflows.
// CHECK: scf.for
// CHECK: tir.storage_sync grid
!g = memref<2xi32>
gpu.module @m {
  gpu.func @tiles(%data: !g, %n: index) kernel
      attributes {known_block_size = array<i32: 2, 1, 1>, known_grid_size = array<i32: 2, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %t = gpu.thread_id x
    %own = gpu.block_id x
    %other = arith.subi %c1, %own : index
    %last = arith.subi %n, %c1 : index
    %tiles = arith.divui %last, %c2 : index
    %workers = arith.minui %n, %c1 : index
    %p = arith.cmpi ult, %t, %workers : index
    scf.if %p {
      scf.for %i = %c0 to %tiles step %c1 {
        %x = memref.load %data[%other] : !g
        memref.store %x, %data[%own] : !g
      }
    }
    gpu.return
  }
}
