// RUN: bufferkit-opt %s --split-input-file -p plan-memory 2>&1 >%t | filecheck %s
// RUN: filecheck %s --input-file %t --check-prefix STAYS

// No copy can stand for these views, so they stay, with all others of their memory.
// STAYS-COUNT-10: mem.view
// STAYS-NOT: mem.view

// CHECK: remark: this view gets no storage of its own: 'gpu.launch' may write its bytes and see them by two names
!t = memref<2x3x4xi32, "global.texture">
!b = memref<4096xi8>
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func @overlap(%s: !b, %n: index) {
    %a = mem.view %s : !b to !t
    %b = mem.view %s[%n] : !b to !t
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%x, %y, %z) in (%sx = %n, %sy = %n, %sz = %n) {
      %texel = mem.texture_load %a[%y, %x] : !t, vector<4xi32>
      mem.texture_store %texel, %b[%y, %x] : !t, vector<4xi32>
      gpu.terminator
    }
    return
  }
}

// -----

// CHECK: remark: this view gets no storage of its own: 'func.call' may write its bytes
!t = memref<2x3x4xi32, "global.texture">
!b = memref<4096xi8>
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func private @use(!b, !t)
  func.func @with_store(%s: !b) {
    %t = mem.view %s : !b to !t
    func.call @use(%s, %t) : (!b, !t) -> ()
    return
  }
}

// -----

// CHECK: remark: this view gets no storage of its own: it is passed on while its memory has another name
!t = memref<2x3x4xi32, "global.texture">
!b = memref<4096xi8>
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func @escapes(%s: !b) -> !t {
    %t = mem.view %s : !b to !t
    return %t : !t
  }
}

// -----

// CHECK: remark: this view gets no storage of its own: its source may be another view
!t = memref<2x3x4xi32, "global.texture">
!b = memref<4096xi8>
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func @chosen(%s: !b, %other: !t, %c: i1) {
    %t = mem.view %s : !b to !t
    %either = arith.select %c, %t, %other : !t
    %row = mem.view %either : !t to memref<12xi32>
    return
  }
}

// -----

// CHECK: remark: this view gets no storage of its own: it is made in a kernel
!t = memref<2x3x4xi32, "global.texture">
!b = memref<4096xi8>
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func @in_kernel(%s: !b, %n: index) {
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%x, %y, %z) in (%sx = %n, %sy = %n, %sz = %n) {
      %t = mem.view %s : !b to !t
      gpu.terminator
    }
    return
  }
}

// -----

// CHECK: remark: this view gets no storage of its own: it is of memory from outside a region that may run in parallel
!t = memref<2x3x4xi32, "global.texture">
!b = memref<4096xi8>
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func @parallel(%s: !b, %n: index) {
    scf.forall (%i) in (%n) {
      %t = mem.view %s : !b to !t
    }
    return
  }
}

// -----

// CHECK: remark: this view gets no storage of its own: another view or a copy of bytes may see between its rows
!t = memref<2x3x4xi32, "global.texture">
!b = memref<4096xi8>
module attributes {bufferkit.target = {images_from_buffers = false}} {
  func.func private @bytes(%t: !t, %i: index) -> i8 {
    %all = mem.view %t : !t to memref<2048xi8>
    %x = memref.load %all[%i] : memref<2048xi8>
    return %x : i8
  }
  func.func @padding(%s: !b, %i: index) -> i8 {
    %t = mem.view %s : !b to !t
    %x = func.call @bytes(%t, %i) : (!t, index) -> i8
    return %x : i8
  }
}
