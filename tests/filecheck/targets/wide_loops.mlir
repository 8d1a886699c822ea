// RUN: bufferkit-opt %s -t opencl | filecheck %s
// RUN: bufferkit-run %s --arg n=9223372036854775807 --random-inputs -q

// A last step past the end would wrap round, and so start the loop again.
// CHECK: for ({{.*}}; i = {{.*}} ? n : i + 3{{.*}})
gpu.module @m {
  gpu.func @last_step(%out: memref<1xi64>, %n: i64) kernel
      attributes {known_block_size = array<i32: 1, 1, 1>} {
    %c0 = arith.constant 0 : index
    %three = arith.constant 3 : i64
    %four = arith.constant 4 : i64
    %start = arith.subi %n, %four : i64
    scf.for %i = %start to %n step %three : i64 {
      memref.store %i, %out[%c0] : memref<1xi64>
    }
    gpu.return
  }
}
