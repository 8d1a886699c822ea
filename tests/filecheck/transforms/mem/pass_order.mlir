// RUN: bufferkit-opt %s --split-input-file -p flatten-textures,plan-memory,convert-mem-to-memref | filecheck %s
// RUN: bufferkit-run %s --split-input-file --random-inputs -q --compare -p flatten-textures,buffer-deallocation-pipeline,convert-mem-to-memref
// RUN: bufferkit-run %s --split-input-file --random-inputs -q --compare -p plan-memory,buffer-deallocation-pipeline,flatten-textures,convert-mem-to-memref

// After flattening, the view that gives %t its old shape has the type of %u, but other strides.
// CHECK-LABEL: @lookalike
// CHECK-NOT: texture
!t = memref<5x6x4xf32, "global.texture-nhwc">
!u = memref<5x6x4xf32, "global.texture">
func.func @lookalike(%x: memref<5x6x4xf32>) -> f32 {
  %one = arith.constant 1 : index
  %t = mem.alloc() : !t
  %u = mem.alloc() : !u
  linalg.exp ins(%x : memref<5x6x4xf32>) outs(%t : !t)
  linalg.exp ins(%t : !t) outs(%u : !u)
  %words = mem.view %u : !u to memref<8xf32>
  %word = memref.load %words[%one] : memref<8xf32>
  return %word : f32
}

// -----

// The arena has the target's alignment without stating it, and its memref.alloc states it.
// CHECK-LABEL: @aligned_arena
// CHECK: memref.alloc() {alignment = 256 : i64}
!v = memref<4xvector<16xf32>>
func.func @aligned_arena(%x: vector<16xf32>) -> vector<16xf32> {
  %one = arith.constant 1 : index
  %a = mem.alloc() : !v
  %b = mem.alloc() {alignment = 64} : !v
  memref.store %x, %a[%one] : !v
  memref.copy %a, %b : !v to !v
  %y = memref.load %b[%one] : !v
  return %y : vector<16xf32>
}

// -----

// A result that is flattened has the same elements, so --compare agrees.
// CHECK-LABEL: @flat_result
// CHECK-SAME: -> memref<6x5x4xf32>
!t = memref<2x3x5x4xf32, "global.texture">
func.func @flat_result(%x: memref<2x3x5x4xf32>) -> !t {
  %t = mem.alloc() : !t
  mem.copy %x, %t : memref<2x3x5x4xf32> to !t
  return %t : !t
}

// -----

// A global texture whose bytes are viewed gets the padding of its rows.
// CHECK: memref.global "private" @image : memref<16xi32> = dense<[1, 2, 3, 4, 0, 0, 0, 0, 5, 6, 7, 8, 0, 0, 0, 0]>
!t = memref<2x1x4xi32, "global.texture">
module attributes {bufferkit.target = {pitch_alignment = 2, base_alignment = 0}} {
  memref.global "private" @image : !t = dense<[[[1, 2, 3, 4]], [[5, 6, 7, 8]]]>
  func.func @second_row(%row: memref<4xi32>) {
    %offset = arith.constant 32 : index
    %image = memref.get_global @image : !t
    mem.read_bytes %image[%offset], %row : !t to memref<4xi32>
    return
  }
}
