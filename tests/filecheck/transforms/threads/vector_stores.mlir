// RUN: bufferkit-opt %s --split-input-file --verify-diagnostics -p thread-sync -o /dev/null
// RUN: sed '/^\/\/ Refused/,$d' %s | bufferkit-run --split-input-file --all-entries --random-inputs -q --compare -p thread-sync

// Vectors may overlap where they agree: these are moved by one distance.
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @moved(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 32, 1, 1>} {
    %t = gpu.thread_id x
    %v = vector.load %data[%t] : !g, vector<4xi32>
    vector.store %v, %out[%t] : !g, vector<4xi32>
    gpu.return
  }
}

// -----

// Here each element gets its own index.
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @counted(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 32, 1, 1>} {
    %t = gpu.thread_id x
    %id = arith.index_cast %t : index to i32
    %ids = vector.broadcast %id : i32 to vector<2xi32>
    %steps = arith.constant dense<[0, 1]> : vector<2xi32>
    %v = arith.addi %ids, %steps : vector<2xi32>
    vector.store %v, %out[%t] : !g, vector<2xi32>
    gpu.return
  }
}

// -----

// A mask may keep them apart.
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @masked(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 32, 1, 1>} {
    %t = gpu.thread_id x
    %id = arith.index_cast %t : index to i32
    %v = vector.broadcast %id : i32 to vector<2xi32>
    %mask = arith.constant dense<[true, false]> : vector<2xi1>
    vector.maskedstore %out[%t], %mask, %v : !g, vector<2xi1>, vector<2xi32>
    gpu.return
  }
}

// -----

// All threads store one vector as one element.
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @element(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 32, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %one = memref.alloc() : memref<vector<4xi32>, 3>
    %v = vector.load %data[%c0] : !g, vector<4xi32>
    memref.store %v, %one[] : memref<vector<4xi32>, 3>
    gpu.return
  }
}

// Refused from here on.
// -----

// Neighbours store their ids to one element.
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @ids(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 32, 1, 1>} {
    %t = gpu.thread_id x
    %id = arith.index_cast %t : index to i32
    %v = vector.broadcast %id : i32 to vector<2xi32>
    // expected-error @below {{two threads store different values to one address}}
    vector.store %v, %out[%t] : !g, vector<2xi32>
    gpu.return
  }
}

// -----

// The index of the store lacks the factor that the load has.
!g = memref<64xi32>
!s = memref<64xi32, 3>
gpu.module @m {
  gpu.func @unscaled(%data: !g, %out: !g) workgroup(%s: !s) kernel
      attributes {known_block_size = array<i32: 16, 1, 1>} {
    %t = gpu.thread_id x
    %at = affine.apply affine_map<(t) -> (4 * t)>(%t)
    %v = vector.load %data[%at] : !g, vector<4xi32>
    // expected-error @below {{two threads store different values to one address}}
    vector.store %v, %out[%t] : !g, vector<4xi32>
    gpu.return
  }
}
