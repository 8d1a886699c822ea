// RUN: bufferkit-opt %s --split-input-file -p 'kernel-pipeline{warp-size=64}' | filecheck %s
// RUN: bufferkit-opt %s --split-input-file -p 'kernel-pipeline{warp-size=64}' | bufferkit-run --split-input-file --all-entries --random-inputs -q
// RUN: bufferkit-opt %s --split-input-file -p 'kernel-pipeline{warp-size=64}' | not bufferkit-opt --split-input-file -p 'thread-sync{warp-size=32}' 2>&1 | filecheck %s --check-prefix OTHER
// RUN: bufferkit-opt %s --split-input-file -p 'kernel-pipeline{warp-size=64}' | not bufferkit-opt --split-input-file -t 'cuda{warp-size=32}' 2>&1 | filecheck %s --check-prefix OTHER

// OTHER: this kernel is written for warps of 64, not of 32

// Lanes are apart only in a warp of 64, so the kernel keeps that size.
// CHECK-LABEL: @lanes(
// CHECK-SAME: bufferkit.target = {warp_size = 64 : i64}
// CHECK-NOT: gpu.barrier
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @lanes(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %lane = gpu.lane_id
    %x = memref.load %data[%t] : !g
    memref.store %x, %out[%lane] : !g
    gpu.return
  }
}

// -----

// So does one whose shuffles span 64 lanes.
// CHECK-LABEL: @shuffles(
// CHECK-SAME: bufferkit.target = {warp_size = 64 : i64}
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @shuffles(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %x = memref.load %data[%t] : !g
    %sum = gpu.all_reduce add %x {} : (i32) -> i32
    memref.store %sum, %out[%t] : !g
    gpu.return
  }
}

// -----

// Any other stays free.
// CHECK-LABEL: @plain(
// CHECK-NOT: bufferkit.target
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @plain(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %x = memref.load %data[%t] : !g
    memref.store %x, %out[%t] : !g
    gpu.return
  }
}
