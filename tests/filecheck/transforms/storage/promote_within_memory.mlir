// RUN: bufferkit-opt %s --split-input-file -p plan-memory,promote-buffers-to-stack | filecheck %s
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --max-memory 100000000 --compare -p plan-memory,promote-buffers-to-stack,buffer-deallocation-pipeline
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs --runs 3 -q --max-memory 100000000 --compare -p buffer-deallocation-pipeline,plan-memory,promote-buffers-to-stack

// An arena keeps the alignment of its vectors on the stack.
func.func @main() -> f32 {
  %c0 = arith.constant 0 : index
  %one = arith.constant dense<1.0> : vector<4xf32>
  %b = arith.constant 1 : i8
  %pad = memref.alloca() : memref<3xi8>
  memref.store %b, %pad[%c0] : memref<3xi8>
  %a = memref.alloc() : memref<2xvector<4xf32>>
  %c = memref.alloc() : memref<3xi8>
  memref.store %b, %c[%c0] : memref<3xi8>
  memref.store %one, %a[%c0] : memref<2xvector<4xf32>>
  %v = memref.load %a[%c0] : memref<2xvector<4xf32>>
  %w = memref.load %c[%c0] : memref<3xi8>
  %x = vector.extract %v[0] : f32 from vector<4xf32>
  return %x : f32
}
// CHECK-LABEL: @main
// CHECK: %arena = memref.alloca() {alignment = 16

// -----

// The gaps of a layout count.
func.func @main(%x: f32) -> f32 {
  %c3 = arith.constant 3 : index
  %a = memref.alloc() : memref<4xf32, strided<[4000000]>>
  memref.store %x, %a[%c3] : memref<4xf32, strided<[4000000]>>
  %r = memref.load %a[%c3] : memref<4xf32, strided<[4000000]>>
  memref.dealloc %a : memref<4xf32, strided<[4000000]>>
  return %r : f32
}
// CHECK-LABEL: @main
// CHECK: memref.alloc()
