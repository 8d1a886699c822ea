// RUN: bufferkit-opt %s --split-input-file -p 'one-shot-bufferize{bufferize-function-boundaries=true}' | filecheck %s
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --compare -p 'bufferize-pipeline'

// A tensor keeps its value when a global that a call returned is overwritten,
// CHECK: func.func @main
// CHECK: %[[COPY:.*]] = memref.alloc()
// CHECK-NEXT: memref.copy %{{.*}}, %[[COPY]]
memref.global "private" @state : memref<4xf32> = dense<1.0>
func.func private @state_ref() -> memref<4xf32> {
  %g = memref.get_global @state : memref<4xf32>
  return %g : memref<4xf32>
}
func.func @main(%new: tensor<4xf32>) -> tensor<4xf32> {
  %a = call @state_ref() : () -> memref<4xf32>
  %old = bufferization.to_tensor %a restrict : memref<4xf32> to tensor<4xf32>
  %b = call @state_ref() : () -> memref<4xf32>
  bufferization.materialize_in_destination %new in writable %b : (tensor<4xf32>, memref<4xf32>) -> ()
  return %old : tensor<4xf32>
}

// -----

// when a caller has passed the global that the callee writes,
// CHECK: func.func private @f
// CHECK: %[[COPY:.*]] = memref.alloc()
// CHECK-NEXT: memref.copy %{{.*}}, %[[COPY]]
memref.global "private" @g : memref<4xf32> = dense<1.0>
func.func private @f(%m: memref<4xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %f2 = arith.constant 2.0 : f32
  %t = bufferization.to_tensor %m restrict : memref<4xf32> to tensor<4xf32>
  %g = memref.get_global @g : memref<4xf32>
  memref.store %f2, %g[%c0] : memref<4xf32>
  %x = tensor.extract %t[%c0] : tensor<4xf32>
  return %x : f32
}
func.func @main() -> f32 {
  %g = memref.get_global @g : memref<4xf32>
  %x = call @f(%g) : (memref<4xf32>) -> f32
  return %x : f32
}

// -----

// when a caller has passed one buffer twice,
// CHECK: func.func private @f
// CHECK: %[[COPY:.*]] = memref.alloc()
// CHECK-NEXT: memref.copy %{{.*}}, %[[COPY]]
func.func private @f(%m: memref<4xf32>, %o: memref<4xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %f2 = arith.constant 2.0 : f32
  %t = bufferization.to_tensor %m restrict : memref<4xf32> to tensor<4xf32>
  memref.store %f2, %o[%c0] : memref<4xf32>
  %x = tensor.extract %t[%c0] : tensor<4xf32>
  return %x : f32
}
func.func @main(%g: memref<4xf32>) -> f32 {
  %x = call @f(%g, %g) : (memref<4xf32>, memref<4xf32>) -> f32
  return %x : f32
}

// -----

// when its memref is written through a table,
// CHECK: func.func @main
// CHECK: %[[COPY:.*]] = memref.alloc()
// CHECK-NEXT: memref.copy %{{.*}}, %[[COPY]]
func.func @main(%m: memref<4xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %f2 = arith.constant 2.0 : f32
  %tab = memref.alloca() : memref<memref<4xf32>>
  memref.store %m, %tab[] : memref<memref<4xf32>>
  %t = bufferization.to_tensor %m restrict : memref<4xf32> to tensor<4xf32>
  %g = memref.load %tab[] : memref<memref<4xf32>>
  memref.store %f2, %g[%c0] : memref<4xf32>
  %x = tensor.extract %t[%c0] : tensor<4xf32>
  return %x : f32
}

// -----

// when its memref is reallocated,
// CHECK: func.func @main
// CHECK: memref.copy %m,
// CHECK: memref.realloc
func.func @main(%x: f32) -> (tensor<4xf32>, tensor<2xvector<2xf32>>) {
  %m = memref.alloc() : memref<4xf32>
  linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)
  %t = bufferization.to_tensor %m restrict writable : memref<4xf32> to tensor<4xf32>
  %n = memref.realloc %m : memref<4xf32> to memref<8xf32>
  %v = vector.broadcast %x : f32 to vector<2xf32>
  %s = tensor.from_elements %v, %v : tensor<2xvector<2xf32>>
  return %t, %s : tensor<4xf32>, tensor<2xvector<2xf32>>
}

// -----

// and when it outlives the stack frame of a function
// CHECK: func.func private @f
// CHECK: %[[COPY:.*]] = memref.alloc()
// CHECK-NEXT: memref.copy %{{.*}}, %[[COPY]]
func.func private @f(%in: memref<4xf32>) -> tensor<4xf32> {
  %m = memref.alloca() : memref<4xf32>
  memref.copy %in, %m : memref<4xf32> to memref<4xf32>
  %t = bufferization.to_tensor %m restrict writable : memref<4xf32> to tensor<4xf32>
  return %t : tensor<4xf32>
}
func.func @main(%in: memref<4xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %t = call @f(%in) : (memref<4xf32>) -> tensor<4xf32>
  %x = tensor.extract %t[%c0] : tensor<4xf32>
  return %x : f32
}

// -----

// or of a region.
// CHECK: func.func @main
// CHECK: %[[COPY:.*]] = memref.alloc()
// CHECK-NEXT: memref.copy %{{.*}}, %[[COPY]]
func.func @main(%x: f32) -> tensor<4xf32> {
  %r = memref.alloca_scope -> tensor<4xf32> {
    %m = memref.alloca() : memref<4xf32>
    linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)
    %t = bufferization.to_tensor %m : memref<4xf32> to tensor<4xf32>
    memref.alloca_scope.return %t : tensor<4xf32>
  }
  %sum = arith.addf %r, %r : tensor<4xf32>
  return %sum : tensor<4xf32>
}

// -----

// A tensor that is put back in another order does not overlap its destination.
// CHECK: func.func @main
// CHECK: %[[COPY:.*]] = memref.alloc()
// CHECK-NEXT: memref.copy %{{.*}}, %[[COPY]]
func.func @main(%m: memref<8xf32>) {
  %t = bufferization.to_tensor %m : memref<8xf32> to tensor<8xf32>
  %s = tensor.extract_slice %t[7][8][-1] : tensor<8xf32> to tensor<8xf32>
  bufferization.materialize_in_destination %s in writable %m : (tensor<8xf32>, memref<8xf32>) -> ()
  return
}

// -----

// No copy is made if the callers pass different buffers.
// CHECK: func.func private @f
// CHECK-NOT: memref.copy
// CHECK: return
func.func private @f(%m: memref<4xf32>, %o: memref<4xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %f2 = arith.constant 2.0 : f32
  %t = bufferization.to_tensor %m restrict : memref<4xf32> to tensor<4xf32>
  memref.store %f2, %o[%c0] : memref<4xf32>
  %x = tensor.extract %t[%c0] : tensor<4xf32>
  return %x : f32
}
func.func @main(%g: memref<4xf32>, %h: memref<4xf32>) -> f32 {
  %x = call @f(%g, %h) : (memref<4xf32>, memref<4xf32>) -> f32
  return %x : f32
}

// -----

// A buffer that a memref exposes is not filled again by the next iteration.
// CHECK: func.func @main
// CHECK: scf.for
// CHECK: memref.alloc()
// CHECK-NEXT: linalg.fill
func.func @main(%m: memref<4xindex>) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %e = tensor.empty() : tensor<4xindex>
  %r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%last = %m, %x = %c0) -> (memref<4xindex>, index) {
    %t = linalg.fill ins(%i : index) outs(%e : tensor<4xindex>) -> tensor<4xindex>
    %b = bufferization.to_buffer %t read_only : tensor<4xindex> to memref<4xindex>
    %old = memref.load %last[%c0] : memref<4xindex>
    scf.yield %b, %old : memref<4xindex>, index
  }
  return %r#1 : index
}
