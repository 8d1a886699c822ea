// RUN: bufferkit-opt %s --split-input-file -p separate-views 2>/dev/null | filecheck %s
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs -q --compare -p separate-views,buffer-deallocation-pipeline
// RUN: bufferkit-run %s --split-input-file --entry main --random-inputs -q --compare -p buffer-deallocation-pipeline,plan-memory,convert-mem-to-memref

// Iterations write different texels, so their callee must not copy the whole view back.
// CHECK-LABEL: @one_texel
// CHECK: mem.view
// CHECK-NOT: mem.write_bytes
!t = memref<1x4x4xf32, "global.texture">
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func private @one_texel(%backing: memref<256xf32>, %i: index) {
    %zero = arith.constant 0 : index
    %texel = arith.constant dense<3.0> : vector<4xf32>
    %t = mem.view %backing : memref<256xf32> to !t
    mem.texture_store %texel, %t[%zero, %i] : !t, vector<4xf32>
    return
  }
  func.func @main(%backing: memref<256xf32>) {
    %callee = func.constant @one_texel : (memref<256xf32>, index) -> ()
    scf.forall (%i) in (4) {
      func.call_indirect %callee(%backing, %i) : (memref<256xf32>, index) -> ()
    }
    return
  }
}

// -----

// A write that never runs is not copied back into a constant, which here is an argument.
// CHECK-LABEL: @perhaps_write
// CHECK: mem.view
// CHECK-NOT: mem.write_bytes
!t = memref<2x3x4xf32, "global.texture">
!d = memref<2x3x4xf32>
module attributes {bufferkit.target = {images_from_buffers = false}} {
  memref.global "private" constant @weights : memref<512xf32> = dense<1.5>
  func.func private @perhaps_write(%backing: memref<512xf32>, %data: !d, %writes: i1) {
    %t = mem.view %backing : memref<512xf32> to !t
    scf.if %writes {
      mem.copy %data, %t : !d to !t
    }
    mem.copy %t, %data : !t to !d
    return
  }
  func.func @main(%data: !d) {
    %no = arith.constant false
    %weights = memref.get_global @weights : memref<512xf32>
    call @perhaps_write(%weights, %data, %no) : (memref<512xf32>, !d, i1) -> ()
    return
  }
}

// -----

// Nor is it copied back into the read-only buffer of a tensor.
// CHECK-LABEL: @write_to_tensor
// CHECK: mem.view
// CHECK-NOT: mem.write_bytes
!t = memref<2x3x4xf32, "global.texture">
!d = memref<2x3x4xf32>
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func private @write_to_tensor(%backing: memref<512xf32>, %data: !d, %writes: i1) {
    %t = mem.view %backing : memref<512xf32> to !t
    scf.if %writes {
      mem.copy %data, %t : !d to !t
    }
    return
  }
  func.func @main(%data: !d, %own: memref<512xf32>) {
    %no = arith.constant false
    %tensor = bufferization.to_tensor %own : memref<512xf32> to tensor<512xf32>
    %buffer = bufferization.to_buffer %tensor read_only : tensor<512xf32> to memref<512xf32>
    call @write_to_tensor(%buffer, %data, %no) : (memref<512xf32>, !d, i1) -> ()
    return
  }
}

// -----

// Bytes that are written between the rows of a view go straight to its backing buffer.
// CHECK-LABEL: @main(%backing
// CHECK-NOT: mem.view
// CHECK: mem.write_bytes %words, %backing
!t = memref<2x3x4xf32, "global.texture">
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func @main(%backing: memref<512xf32>, %words: memref<16xf32>) {
    %t = mem.view %backing : memref<512xf32> to !t
    mem.write_bytes %words, %t : memref<16xf32> to !t
    return
  }
}

// -----

// A callee that reads between the rows needs the view itself.
// CHECK-LABEL: @main
// CHECK: %[[VIEW:.*]] = mem.view
// CHECK-NEXT: call @read_padding(%[[VIEW]]
!t = memref<2x3x4xf32, "global.texture">
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func private @read_padding(%t: !t, %words: memref<16xf32>) {
    mem.read_bytes %t, %words : !t to memref<16xf32>
    return
  }
  func.func @main(%backing: memref<512xf32>, %words: memref<16xf32>) {
    %t = mem.view %backing : memref<512xf32> to !t
    call @read_padding(%t, %words) : (!t, memref<16xf32>) -> ()
    return
  }
}

// -----

// A parallel loop that names the backing global itself makes the view out of date.
// CHECK-LABEL: @main
// CHECK: scf.forall
// CHECK: mem.read_bytes
// CHECK-NEXT: mem.copy
!t = memref<2x3x4xf32, "global.texture">
!d = memref<2x3x4xf32>
module attributes {bufferkit.target = {images_from_buffers = false}} {
  memref.global "private" @state : memref<512xf32> = dense<1.5>
  func.func @main(%data: !d, %x: f32) {
    %state = memref.get_global @state : memref<512xf32>
    %t = mem.view %state : memref<512xf32> to !t
    mem.copy %data, %t : !d to !t
    scf.forall (%i) in (4) {
      %again = memref.get_global @state : memref<512xf32>
      memref.store %x, %again[%i] : memref<512xf32>
    }
    mem.copy %t, %data : !t to !d
    return
  }
}

// -----

// The storage of a view is as aligned as its users assume.
// CHECK-LABEL: @main
// CHECK: mem.alloc() {{.*}}alignment = 1024
!t = memref<2x3x4xf32, "global.texture">
!d = memref<2x3x4xf32>
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func @main(%backing: memref<512xf32>, %data: !d) {
    %t = mem.view %backing : memref<512xf32> to !t
    %aligned = memref.assume_alignment %t, 1024 : !t
    memref.copy %aligned, %data : !t to !d
    return
  }
}

// -----

// A reinterpretation reaches past the view, to bytes that a copy would not have.
// CHECK-LABEL: @main
// CHECK: mem.view
!t = memref<2x3x4xf32, "global.texture">
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func @main(%t: !t, %x: f32) {
    %five = arith.constant 5 : index
    %texel = mem.view %t : !t to memref<4xf32>
    %two = memref.reinterpret_cast %texel to offset: [0], sizes: [8], strides: [1] : memref<4xf32> to memref<8xf32>
    memref.store %x, %two[%five] : memref<8xf32>
    return
  }
}

// -----

// A copy would have another address than the backing buffer.
// CHECK-LABEL: @main
// CHECK: mem.view
!t = memref<2x3x4xf32, "global.texture">
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func @main(%backing: memref<512xf32>) -> i1 {
    %t = mem.view %backing : memref<512xf32> to !t
    %view = memref.extract_aligned_pointer_as_index %t : !t -> index
    %base = memref.extract_aligned_pointer_as_index %backing : memref<512xf32> -> index
    %same = arith.cmpi eq, %view, %base : index
    return %same : i1
  }
}

// -----

// Deallocation could not place this free again, so the view stays.
// CHECK-LABEL: @main
// CHECK: mem.view
// CHECK: mem.free_view
!t = memref<2x3x4xf32, "global.texture">
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func @main(%backing: memref<512xf32>) {
    %t = mem.view %backing {bufferkit.manual_deallocation} : memref<512xf32> to !t
    mem.free_view %t : !t
    return
  }
}

// -----

// A view that moves out of an arm that never runs gets the free that it did not need there.
// CHECK-LABEL: @main
// CHECK-NOT: mem.view
// CHECK: mem.free
!t = memref<2x3x4xf32, "global.texture">
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func @main(%backing: memref<512xf32>, %own: !t, %data: memref<2x3x4xf32>) {
    %yes = arith.constant true
    %t = scf.if %yes -> !t {
      scf.yield %own : !t
    } else {
      %view = mem.view %backing : memref<512xf32> to !t
      scf.yield %view : !t
    }
    mem.copy %t, %data : !t to memref<2x3x4xf32>
    return
  }
}
