// RUN: bufferkit-opt %s -p flatten-textures | filecheck %s
// RUN: bufferkit-run %s --entry main --random-inputs -q --compare -p flatten-textures

// A global texture whose value is a resource keeps that value.
// CHECK: memref<2x1x4xf32, "global.texture"> = dense_resource<blob>
!t = memref<1x2x1x4xf32, "global.texture">
memref.global "private" constant @g : !t = dense_resource<blob>
func.func @main(%out: memref<1x2x1x4xf32>) {
  %g = memref.get_global @g : !t
  mem.copy %g, %out : !t to memref<1x2x1x4xf32>
  return
}
{-# dialect_resources: {builtin: {
  blob: "0x040000000000803F000000400000404000008040000000000000803F0000004000004040"
}} #-}
