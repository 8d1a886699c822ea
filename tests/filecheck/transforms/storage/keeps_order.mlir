// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 4 --stub-externals -q --compare -p lift-storage,plan-memory,buffer-deallocation-pipeline

// An allocation is not lifted into the loop before its own.
func.func @main(%x: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %n = arith.constant 3000 : index
  cf.br ^a(%c0 : index)
^a(%i: index):
  %i1 = arith.addi %i, %c1 : index
  %c = arith.cmpi slt, %i1, %n : index
  cf.cond_br %c, ^a(%i1 : index), ^b(%c0 : index)
^b(%j: index):
  %s = memref.alloca() : memref<1024xf32>
  %v = memref.load %x[%j] : memref<8xf32>
  memref.store %v, %s[%j] : memref<1024xf32>
  %w = memref.load %s[%j] : memref<1024xf32>
  memref.store %w, %x[%c4] : memref<8xf32>
  %j1 = arith.addi %j, %c1 : index
  %d = arith.cmpi slt, %j1, %c2 : index
  cf.cond_br %d, ^b(%j1 : index), ^e
^e:
  return
}

// -----

// A write to an unread buffer stays if it also waits for a token.
func.func @main(%x: memref<8xf32>) {
  %f1 = arith.constant 1.000000e+00 : f32
  %d = gpu.alloc () : memref<8xf32>
  %j = gpu.alloc () : memref<8xf32>
  %t0 = gpu.wait async
  %t1 = gpu.memcpy async [%t0] %d, %x : memref<8xf32>, memref<8xf32>
  gpu.memset [%t1] %j, %f1 : memref<8xf32>, f32
  gpu.dealloc %d : memref<8xf32>
  gpu.dealloc %j : memref<8xf32>
  return
}

// -----

// A callee leaves a copy running, and returns another token.
func.func private @start(%d: memref<8xf32>, %h: memref<8xf32>, %e: memref<8xf32>) -> !gpu.async.token {
  %t0 = gpu.wait async
  %t1 = gpu.memcpy async [%t0] %d, %h : memref<8xf32>, memref<8xf32>
  %s0 = gpu.wait async
  %s1 = gpu.memcpy async [%s0] %e, %h : memref<8xf32>, memref<8xf32>
  return %s1 : !gpu.async.token
}
func.func @main(%x: memref<8xf32>, %y: memref<8xf32>) {
  %f1 = arith.constant 1.000000e+00 : f32
  %d = gpu.alloc () : memref<8xf32>
  %e = gpu.alloc () : memref<8xf32>
  %t = call @start(%d, %x, %e) : (memref<8xf32>, memref<8xf32>, memref<8xf32>) -> !gpu.async.token
  gpu.wait [%t]
  %g = gpu.alloc () : memref<8xf32>
  gpu.memset %g, %f1 : memref<8xf32>, f32
  gpu.memcpy %e, %g : memref<8xf32>, memref<8xf32>
  gpu.memcpy %y, %e : memref<8xf32>, memref<8xf32>
  return
}
