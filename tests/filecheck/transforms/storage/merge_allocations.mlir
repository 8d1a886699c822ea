// RUN: bufferkit-opt %s --split-input-file -p merge-shared-memory | filecheck %s
// RUN: bufferkit-run %s --split-input-file --all-entries --allow-leaks --random-inputs --runs 3 -q --compare -p merge-shared-memory

// The shared memory of any allocator is merged, and its free goes.
// CHECK-LABEL: @allocator(
// CHECK-SAME: memref<256xi8, 3>
// CHECK-NOT: mem.{{alloc|free}}
// CHECK: gpu.return
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @allocator(%d: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %mirror = affine.apply affine_map<(t) -> (63 - t)>(%t)
    %own = arith.index_cast %t : index to i32
    %a = mem.alloc() : !s
    memref.store %own, %a[%t] : !s
    %x = memref.load %a[%mirror] : !s
    mem.free %a : !s
    memref.store %x, %s[%t] : !s
    %y = memref.load %s[%mirror] : !s
    memref.store %y, %d[%t] : !g
    gpu.return
  }
}

// -----

// A buffer that the next iteration still reads is not the one that it allocates.
// CHECK-LABEL: @carried(
// CHECK: scf.for
// CHECK-NEXT: memref.alloc
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @carried(%d: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %i1 = arith.constant 1 : i32
    %i7 = arith.constant 7 : i32
    %mirror = affine.apply affine_map<(t) -> (63 - t)>(%t)
    %own = arith.index_cast %t : index to i32
    memref.store %own, %s[%t] : !s
    %last = scf.for %k = %c0 to %c3 step %c1 iter_args(%old = %s) -> !s {
      %new = memref.alloc() : !s
      memref.store %i7, %new[%t] : !s
      %x = memref.load %old[%mirror] : !s
      %y = arith.addi %x, %i1 : i32
      memref.store %y, %new[%t] : !s
      scf.yield %new : !s
    }
    %z = memref.load %last[%t] : !s
    memref.store %z, %d[%t] : !g
    gpu.return
  }
}

// -----

// An alignment that is assumed through another view holds at the new offset.
// CHECK-LABEL: @aligned(
// CHECK: %a = memref.view
// CHECK: %[[AT:.*]] = arith.constant {{0|144}} : index
// CHECK-NEXT: %b = memref.view %{{.*}}[%[[AT]]]
!g = memref<64xi32>
!raw = memref<?xi8, #gpu.address_space<workgroup>>
gpu.module @m {
  gpu.func @aligned(%d: !g) kernel
      attributes {known_block_size = array<i32: 32, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c256 = arith.constant 256 : index
    %own = arith.index_cast %t : index to i32
    %raw = gpu.dynamic_shared_memory : !raw
    %a = memref.view %raw[%c0][] : !raw to memref<35xi32, #gpu.address_space<workgroup>>
    %b = memref.view %raw[%c256][] : !raw to memref<32xi32, #gpu.address_space<workgroup>>
    memref.store %own, %a[%t] : memref<35xi32, #gpu.address_space<workgroup>>
    memref.store %own, %b[%t] : memref<32xi32, #gpu.address_space<workgroup>>
    %rows = memref.expand_shape %b [[0, 1]] output_shape [8, 4]
        : memref<32xi32, #gpu.address_space<workgroup>> into memref<8x4xi32, #gpu.address_space<workgroup>>
    %v = vector.load %rows[%c0, %c0] {alignment = 16} : memref<8x4xi32, #gpu.address_space<workgroup>>, vector<4xi32>
    %x = memref.load %a[%c4] : memref<35xi32, #gpu.address_space<workgroup>>
    %y = vector.reduction <add>, %v, %x : vector<4xi32> into i32
    memref.store %y, %d[%t] : !g
    gpu.return
  }
}
