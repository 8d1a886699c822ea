// RUN: bufferkit-opt %s --split-input-file -p thread-sync | filecheck %s
// RUN: bufferkit-run %s --split-input-file --all-entries --random-inputs --grid 3,1,1 --max-steps 20000 -q --compare -p thread-sync

// In the first block no thread passes the guard, and `n - 1` is the greatest unsigned number.
// CHECK-LABEL: @unsigned_loop(
// CHECK: gpu.all_reduce
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @unsigned_loop(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %x = memref.load %data[%t] : !g
    memref.store %x, %s[%t] : !s
    %n = gpu.block_id x
    %p = arith.cmpi ult, %t, %n : index
    scf.if %p {
      %last = arith.subi %n, %c1 : index
      scf.for unsigned %i = %c0 to %last step %c1 {
        %y = memref.load %s[%c0] : !s
        memref.store %y, %s[%t] : !s
      }
    }
    gpu.return
  }
}

// -----

// So it is after an unsigned cast, and from a start that differs by thread.
// CHECK-LABEL: @unsigned_cast(
// CHECK: gpu.all_reduce
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @unsigned_cast(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %x = memref.load %data[%t] : !g
    memref.store %x, %s[%t] : !s
    %n = gpu.block_id x
    %p = arith.cmpi ult, %t, %n : index
    scf.if %p {
      %minus = arith.constant -1 : i32
      %narrow = arith.index_cast %n : index to i32
      %less = arith.addi %narrow, %minus : i32
      %last = arith.index_castui %less : i32 to index
      scf.for %i = %t to %last step %c1 {
        %y = memref.load %s[%c0] : !s
        memref.store %y, %s[%t] : !s
      }
    }
    gpu.return
  }
}

// -----

// And in the test of a `while`.
// CHECK-LABEL: @unsigned_test(
// CHECK: gpu.all_reduce
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @unsigned_test(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %x = memref.load %data[%t] : !g
    memref.store %x, %s[%t] : !s
    %n = gpu.block_id x
    %p = arith.cmpi ult, %t, %n : index
    scf.if %p {
      %last = arith.subi %n, %c1 : index
      scf.while (%i = %c0) : (index) -> index {
        %again = arith.cmpi ult, %i, %last : index
        scf.condition(%again) %i : index
      } do {
      ^bb0(%i: index):
        %y = memref.load %s[%c0] : !s
        memref.store %y, %s[%t] : !s
        %next = arith.addi %i, %c1 : index
        scf.yield %next : index
      }
    }
    gpu.return
  }
}

// -----

// A signed loop ends at once, and needs no vote.
// CHECK-LABEL: @signed_loop(
// CHECK-NOT: gpu.all_reduce
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @signed_loop(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %x = memref.load %data[%t] : !g
    memref.store %x, %s[%t] : !s
    %n = gpu.block_id x
    %p = arith.cmpi ult, %t, %n : index
    scf.if %p {
      %last = arith.subi %n, %c1 : index
      scf.for %i = %c0 to %last step %c1 {
        %y = memref.load %s[%c0] : !s
        memref.store %y, %s[%t] : !s
      }
    }
    gpu.return
  }
}
