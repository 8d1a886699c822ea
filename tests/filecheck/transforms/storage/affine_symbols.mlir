// REQUIRES: mlir-opt
// RUN: bufferkit-opt %s --split-input-file -p lift-storage | mlir-opt --split-input-file
// RUN: bufferkit-opt %s --split-input-file -p promote-buffers-to-stack | mlir-opt --split-input-file
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 4 --stub-externals -q --compare -p lift-storage,promote-buffers-to-stack,buffer-deallocation-pipeline

// The size of a lifted buffer is still a valid affine symbol.
func.func @main(%x: memref<?xf32>, %m: index, %k: index) {
  %c0 = arith.constant 0 : index
  %f1 = arith.constant 1.000000e+00 : f32
  %n = affine.min affine_map<()[s0] -> (s0, 16)>()[%k]
  affine.for %i = 0 to %m {
    %a = memref.alloc(%n) : memref<?xf32>
    %d = memref.dim %a, %c0 : memref<?xf32>
    affine.for %j = 0 to %d {
      affine.store %f1, %a[%j] : memref<?xf32>
      %v = affine.load %a[%j] : memref<?xf32>
      affine.store %v, %x[0] : memref<?xf32>
    }
  }
  return
}

// -----

// So is that of a promoted one.
func.func @main(%x: memref<?xf32>, %c: i1, %k: index) {
  %c0 = arith.constant 0 : index
  %f1 = arith.constant 1.000000e+00 : f32
  %n = affine.min affine_map<()[s0] -> (s0, 16)>()[%k]
  scf.if %c {
    %a = memref.alloc(%n) : memref<?xf32>
    %d = memref.dim %a, %c0 : memref<?xf32>
    affine.for %j = 0 to %d {
      affine.store %f1, %a[%j] : memref<?xf32>
      %v = affine.load %a[%j] : memref<?xf32>
      affine.store %v, %x[0] : memref<?xf32>
    }
  }
  return
}

// -----

// And that of a cast of one.
func.func @main(%x: memref<?xf32>, %c: i1) -> f32 {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %f1 = arith.constant 1.000000e+00 : f32
  %n = arith.select %c, %c2, %c4 : index
  affine.for %k = 0 to 3 {
    %a = memref.alloc(%n) : memref<?xf32>
    linalg.fill ins(%f1 : f32) outs(%a : memref<?xf32>)
    %u = memref.cast %a : memref<?xf32> to memref<?xf32, strided<[?], offset: ?>>
    %e = memref.dim %u, %c0 : memref<?xf32, strided<[?], offset: ?>>
    affine.for %i = 0 to %e {
      %v = affine.load %a[%i] : memref<?xf32>
      affine.store %v, %x[%i] : memref<?xf32>
    }
  }
  %v = memref.load %x[%c0] : memref<?xf32>
  return %v : f32
}
