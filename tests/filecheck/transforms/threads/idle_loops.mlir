// RUN: bufferkit-opt %s --split-input-file -p thread-sync | filecheck %s
// RUN: bufferkit-run %s --split-input-file --all-entries --random-inputs --grid 3,1,1 --max-steps 20000 -q --compare -p thread-sync
// RUN: bufferkit-run %s --split-input-file --all-entries --random-inputs --grid 3,1,1 --max-steps 20000 -q --compare -p kernel-pipeline

// In the first block no thread passes the guard, and `n - 1` is the greatest unsigned number.
// CHECK-LABEL: @unsigned_loop(
// CHECK: arith.maxsi
// CHECK-NOT: gpu.all_reduce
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
// CHECK: arith.maxsi
// CHECK-NOT: gpu.all_reduce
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
// CHECK: arith.maxsi
// CHECK-NOT: gpu.all_reduce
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

// A signed loop ends at once.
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

// -----

// The bound of the first block is a sentinel.
// CHECK-LABEL: @sentinel(
// CHECK-NOT: gpu.all_reduce
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @sentinel(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %b = gpu.block_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c63 = arith.constant 63 : index
    %none = arith.constant 9223372036854775807 : index
    %is_first = arith.cmpi eq, %b, %c0 : index
    %n = arith.select %is_first, %none, %b : index
    %other = arith.subi %c63, %t : index
    %x = memref.load %data[%t] : !g
    memref.store %x, %s[%t] : !s
    %last = arith.muli %b, %c63 : index
    %p = arith.cmpi ult, %t, %last : index
    scf.if %p {
      scf.for %i = %c0 to %n step %c1 {
        %y = memref.load %s[%other] : !s
        memref.store %y, %s[%t] : !s
      }
    }
    %z = memref.load %s[%t] : !s
    %is_last = arith.cmpi eq, %b, %c1 : index
    scf.if %is_last {
      memref.store %z, %out[%t] : !g
    }
    gpu.return
  }
}

// -----

// A guard that depends on memory takes a vote.
// CHECK-LABEL: @loaded_guard(
// CHECK: gpu.all_reduce
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @loaded_guard(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %b = gpu.block_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c63 = arith.constant 63 : index
    %none = arith.constant 9223372036854775807 : index
    %is_first = arith.cmpi eq, %b, %c0 : index
    %n = arith.select %is_first, %none, %b : index
    %other = arith.subi %c63, %t : index
    %x = memref.load %data[%t] : !g
    memref.store %x, %s[%t] : !s
    %wide = arith.index_cast %x : i32 to index
    %bit = arith.andi %wide, %c1 : index
    %p = arith.cmpi ult, %bit, %b : index
    scf.if %p {
      scf.for %i = %c0 to %n step %c1 {
        %y = memref.load %s[%other] : !s
        memref.store %y, %s[%t] : !s
      }
    }
    %z = memref.load %s[%t] : !s
    %is_last = arith.cmpi eq, %b, %c1 : index
    scf.if %is_last {
      memref.store %z, %out[%t] : !g
    }
    gpu.return
  }
}

// -----

// The sentinel caps a thread's own count, with no guard.
// CHECK-LABEL: @no_cap(
// CHECK: gpu.all_reduce
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @no_cap(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %b = gpu.block_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c63 = arith.constant 63 : index
    %none = arith.constant 9223372036854775807 : index
    %is_first = arith.cmpi eq, %b, %c0 : index
    %n = arith.select %is_first, %none, %b : index
    %other = arith.subi %c63, %t : index
    %x = memref.load %data[%t] : !g
    memref.store %x, %s[%t] : !s
    %wide = arith.index_cast %x : i32 to index
    %same = arith.index_cast %x : i32 to index
    %low = arith.andi %same, %c1 : index
    %zero = arith.xori %wide, %same : index
    %count = arith.addi %zero, %low : index
    %end = arith.minsi %count, %n : index
    scf.for %i = %c0 to %end step %c1 {
      %y = memref.load %s[%other] : !s
      memref.store %y, %s[%t] : !s
    }
    %z = memref.load %s[%t] : !s
    %is_last = arith.cmpi eq, %b, %c1 : index
    scf.if %is_last {
      memref.store %z, %out[%t] : !g
    }
    gpu.return
  }
}

// -----

// Threads that are at work run a long loop to its end.
// CHECK-LABEL: @long(
// CHECK-NOT: gpu.all_reduce
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @long(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %b = gpu.block_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c63 = arith.constant 63 : index
    %none = arith.constant 9223372036854775807 : index
    %is_first = arith.cmpi eq, %b, %c0 : index
    %n = arith.select %is_first, %none, %b : index
    %other = arith.subi %c63, %t : index
    %x = memref.load %data[%t] : !g
    memref.store %x, %s[%t] : !s
    %far = arith.constant 5000 : index
    %step = arith.constant 2000 : index
    %end = arith.addi %b, %far : index
    %p = arith.cmpi ugt, %t, %b : index
    scf.if %p {
      scf.for %i = %c0 to %end step %step {
        %y = memref.load %s[%other] : !s
        memref.store %y, %s[%t] : !s
      }
      scf.for %i = %t to %end step %step {
        %y = memref.load %s[%other] : !s
        memref.store %y, %s[%t] : !s
      }
    }
    %z = memref.load %s[%t] : !s
    %is_last = arith.cmpi eq, %b, %c1 : index
    scf.if %is_last {
      memref.store %z, %out[%t] : !g
    }
    gpu.return
  }
}
