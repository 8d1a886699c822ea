// RUN: bufferkit-opt %s --split-input-file -p kernel-pipeline | filecheck %s
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --compare -p kernel-pipeline

// A launch gets one buffer twice through an indirect call.
// CHECK-LABEL: @k(
// CHECK: memref.load
// CHECK: gpu.barrier
// CHECK-NEXT: memref.store
!g = memref<64xi32>
module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k(%a: !g, %b: !g) kernel {
      %t = gpu.thread_id x
      %mirror = affine.apply affine_map<(t) -> (63 - t)>(%t)
      %x = memref.load %a[%mirror] : !g
      memref.store %x, %b[%t] : !g
      gpu.return
    }
  }
  func.func private @start(%p: !g, %q: !g) {
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1) args(%p : !g, %q : !g)
    return
  }
  func.func @main(%p: !g, %q: !g) {
    %f = func.constant @start : (!g, !g) -> ()
    func.call_indirect %f(%p, %p) : (!g, !g) -> ()
    return
  }
}

// -----

// Buffers that swap roles stay apart, and the kernel states the block that this relies on.
// CHECK-LABEL: @k(
// CHECK-SAME: known_block_size = array<i32: 64, 1, 1>
// CHECK-NOT: gpu.barrier
// CHECK: gpu.return
!g = memref<64xi32>
module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k(%a: !g, %b: !g) kernel {
      %t = gpu.thread_id x
      %mirror = affine.apply affine_map<(t) -> (63 - t)>(%t)
      %x = memref.load %a[%mirror] : !g
      memref.store %x, %b[%t] : !g
      gpu.return
    }
  }
  func.func private @start(%p: !g, %q: !g) {
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1) args(%p : !g, %q : !g)
    return
  }
  func.func @main(%p: !g, %q: !g) {
    func.call @start(%p, %q) : (!g, !g) -> ()
    func.call @start(%q, %p) : (!g, !g) -> ()
    return
  }
}

// -----

// A kernel's callee keeps its barrier when a private function does the launch.
// CHECK-LABEL: @reverse(
// CHECK: memref.load
// CHECK: gpu.barrier
// CHECK-NEXT: memref.store
!g = memref<64xi32>
module attributes {gpu.container_module} {
  gpu.module @m {
    func.func private @reverse(%d: !g, %t: index, %mirror: index) {
      %x = memref.load %d[%mirror] : !g
      memref.store %x, %d[%t] : !g
      return
    }
    gpu.func @k(%a: !g, %b: !g) kernel {
      %t = gpu.thread_id x
      %mirror = affine.apply affine_map<(t) -> (63 - t)>(%t)
      func.call @reverse(%a, %t, %mirror) : (!g, index, index) -> ()
      gpu.return
    }
  }
  func.func private @start(%p: !g, %q: !g) {
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1) args(%p : !g, %q : !g)
    return
  }
  func.func @main(%p: !g, %q: !g) {
    func.call @start(%p, %q) : (!g, !g) -> ()
    return
  }
}

// -----

// A func.func with gpu.kernel is a kernel. It has no attributions, so a global stages its sum.
// CHECK-LABEL: memref.global "private" @main_arena
// CHECK-LABEL: @main(
// CHECK: memref.get_global @main_arena
// CHECK: gpu.barrier
!g = memref<64xi32>
func.func @main(%d: !g) attributes {gpu.kernel, gpu.known_block_size = array<i32: 64, 1, 1>} {
  %t = gpu.thread_id x
  %mirror = affine.apply affine_map<(t) -> (63 - t)>(%t)
  %x = memref.load %d[%t] : !g
  %sum = gpu.all_reduce add %x {} : (i32) -> i32
  %y = arith.subi %sum, %x : i32
  memref.store %y, %d[%mirror] : !g
  return
}

// -----

// A block whose size only the run decides may have over 1,024 threads.
// CHECK-LABEL: @main(
// CHECK: memref.store
// CHECK: gpu.barrier
memref.global @threads : memref<index> = dense<2048>
func.func @main(%d: memref<2048xi32>) {
  %c1 = arith.constant 1 : index
  %c1024 = arith.constant 1024 : index
  %cell = memref.get_global @threads : memref<index>
  %n = memref.load %cell[] : memref<index>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
      threads(%t, %ty, %tz) in (%sx = %n, %sy = %c1, %sz = %c1) {
    %own = arith.index_cast %t : index to i32
    memref.store %own, %d[%t] : memref<2048xi32>
    %is_low = arith.cmpi ult, %t, %c1024 : index
    scf.if %is_low {
      %high = arith.addi %t, %c1024 : index
      memref.store %own, %d[%high] : memref<2048xi32>
    }
    gpu.terminator
  }
  return
}
