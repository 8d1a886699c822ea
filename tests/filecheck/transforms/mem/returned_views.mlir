// RUN: bufferkit-run %s --entry main --random-inputs --runs 6 -q --compare -p buffer-deallocation-pipeline,separate-views

// On one path the callee frees its views and their store. On the other its caller does.
!image = memref<2x2x1x4xi32, "global.texture">
!part = memref<1x2x1x4xi16, "global.texture-weight">
module attributes {bufferkit.target = {pitch_alignment = 2, base_alignment = 0, images_from_buffers = false}} {
  func.func private @either(%c: i1, %other: !part) -> !part {
    %c0 = arith.constant 0 : index
    %zero = arith.constant 0 : i8
    %store = memref.alloc() : memref<176xi8>
    linalg.fill ins(%zero : i8) outs(%store : memref<176xi8>)
    %image = mem.view %store[%c0] : memref<176xi8> to !image
    %part = mem.view %image[%c0] : !image to !part
    cf.cond_br %c, ^end(%other : !part), ^end(%part : !part)
  ^end(%chosen: !part):
    %byte = memref.load %store[%c0] : memref<176xi8>
    return %chosen : !part
  }
  func.func @main(%c: i1, %in: !part, %out: !part) {
    %r = call @either(%c, %in) : (i1, !part) -> !part
    mem.copy %r, %out : !part to !part
    return
  }
}
