// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 4 --stub-externals -q --max-memory 1300000 -p plan-memory,buffer-deallocation-pipeline

// The padding between dynamic buffers does not grow with their size.
func.func @main(%x: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %f1 = arith.constant 1.000000e+00 : f32
  %cell = memref.alloca() : memref<index>
  %big = arith.constant 100000 : index
  memref.store %big, %cell[] : memref<index>
  %n = memref.load %cell[] : memref<index>
  %a0 = memref.alloc(%n) {alignment = 64 : i64} : memref<?xf32>
  memref.store %f1, %a0[%c0] : memref<?xf32>
  %a1 = memref.alloc(%n) {alignment = 64 : i64} : memref<?xf32>
  memref.store %f1, %a1[%c0] : memref<?xf32>
  %a2 = memref.alloc(%n) {alignment = 64 : i64} : memref<?xf32>
  memref.store %f1, %a2[%c0] : memref<?xf32>
  memref.store %f1, %a0[%c0] : memref<?xf32>
  %a0v = memref.load %a0[%c0] : memref<?xf32>
  memref.store %a0v, %x[%c0] : memref<8xf32>
  memref.store %f1, %a1[%c0] : memref<?xf32>
  %a1v = memref.load %a1[%c0] : memref<?xf32>
  memref.store %a1v, %x[%c0] : memref<8xf32>
  memref.store %f1, %a2[%c0] : memref<?xf32>
  %a2v = memref.load %a2[%c0] : memref<?xf32>
  memref.store %a2v, %x[%c0] : memref<8xf32>
  return
}

// -----

// An arena is not held while a nested loop allocates as much again.
func.func @main(%x: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %f1 = arith.constant 1.000000e+00 : f32
  %cell = memref.alloca() : memref<index>
  %big = arith.constant 100000 : index
  memref.store %big, %cell[] : memref<index>
  %n = memref.load %cell[] : memref<index>
  %a5 = memref.alloc(%n) : memref<?xf32>
  memref.store %f1, %a5[%c0] : memref<?xf32>
  %a5v = memref.load %a5[%c0] : memref<?xf32>
  memref.store %a5v, %x[%c0] : memref<8xf32>
  scf.for %i5 = %c0 to %c1 step %c1 {
    %a4 = memref.alloc(%n) : memref<?xf32>
    memref.store %f1, %a4[%c0] : memref<?xf32>
    %a4v = memref.load %a4[%c0] : memref<?xf32>
    memref.store %a4v, %x[%c0] : memref<8xf32>
    scf.for %i4 = %c0 to %c1 step %c1 {
      %a3 = memref.alloc(%n) : memref<?xf32>
      memref.store %f1, %a3[%c0] : memref<?xf32>
      %a3v = memref.load %a3[%c0] : memref<?xf32>
      memref.store %a3v, %x[%c0] : memref<8xf32>
      scf.for %i3 = %c0 to %c1 step %c1 {
        %a2 = memref.alloc(%n) : memref<?xf32>
        memref.store %f1, %a2[%c0] : memref<?xf32>
        %a2v = memref.load %a2[%c0] : memref<?xf32>
        memref.store %a2v, %x[%c0] : memref<8xf32>
        scf.for %i2 = %c0 to %c1 step %c1 {
          %a1 = memref.alloc(%n) : memref<?xf32>
          memref.store %f1, %a1[%c0] : memref<?xf32>
          %a1v = memref.load %a1[%c0] : memref<?xf32>
          memref.store %a1v, %x[%c0] : memref<8xf32>
          scf.for %i1 = %c0 to %c1 step %c1 {
          }
          %b1 = memref.alloc(%n) : memref<?xf32>
          memref.store %f1, %b1[%c0] : memref<?xf32>
          %b1v = memref.load %b1[%c0] : memref<?xf32>
          memref.store %b1v, %x[%c0] : memref<8xf32>
        }
        %b2 = memref.alloc(%n) : memref<?xf32>
        memref.store %f1, %b2[%c0] : memref<?xf32>
        %b2v = memref.load %b2[%c0] : memref<?xf32>
        memref.store %b2v, %x[%c0] : memref<8xf32>
      }
      %b3 = memref.alloc(%n) : memref<?xf32>
      memref.store %f1, %b3[%c0] : memref<?xf32>
      %b3v = memref.load %b3[%c0] : memref<?xf32>
      memref.store %b3v, %x[%c0] : memref<8xf32>
    }
    %b4 = memref.alloc(%n) : memref<?xf32>
    memref.store %f1, %b4[%c0] : memref<?xf32>
    %b4v = memref.load %b4[%c0] : memref<?xf32>
    memref.store %b4v, %x[%c0] : memref<8xf32>
  }
  %b5 = memref.alloc(%n) : memref<?xf32>
  memref.store %f1, %b5[%c0] : memref<?xf32>
  %b5v = memref.load %b5[%c0] : memref<?xf32>
  memref.store %b5v, %x[%c0] : memref<8xf32>
  return
}

// -----

// Nor does a large alignment multiply small dynamic buffers.
func.func @main(%x: memref<?xf32>, %c: i1) -> f32 {
  %c0 = arith.constant 0 : index
  %f1 = arith.constant 1.000000e+00 : f32
  %f2 = arith.constant 2.000000e+00 : f32
  %m = memref.dim %x, %c0 : memref<?xf32>
  %k = arith.constant 0 : index
  %n = arith.subi %m, %k : index
  %a = memref.alloc(%n) {alignment = 4096 : i64} : memref<?xf32>
  %b = memref.alloc(%n) {alignment = 4096 : i64} : memref<?xf32>
  %d = memref.alloc(%n) {alignment = 64 : i64} : memref<?x1000xf32>
  linalg.fill ins(%f1 : f32) outs(%a : memref<?xf32>)
  linalg.fill ins(%f2 : f32) outs(%b : memref<?xf32>)
  linalg.fill ins(%f1 : f32) outs(%d : memref<?x1000xf32>)
  %v = memref.load %a[%c0] : memref<?xf32>
  %w = memref.load %b[%c0] : memref<?xf32>
  %v2 = memref.load %d[%c0, %c0] : memref<?x1000xf32>
  %s = arith.addf %v, %w : f32
  %s3 = arith.addf %s, %v2 : f32
  return %s3 : f32
}
