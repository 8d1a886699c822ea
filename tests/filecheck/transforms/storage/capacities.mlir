// RUN: bufferkit-opt %s --split-input-file --verify-diagnostics -p 'plan-memory{capacity="L1=100"}'

// A buffer that no arena can hold counts too.
func.func @layout() {
  // expected-error @+2 {{L1 memory needs 256 bytes}}
  // expected-note @+1 {{256 bytes are live here}}
  %a = memref.alloc() : memref<8x8xf32, strided<[1, 8]>, "L1">
  return
}

// -----

// So does what a callee takes.
func.func private @inner(%m: memref<64xi8, "L1">) {
  %b = memref.alloc() : memref<64xi8, "L1">
  memref.copy %m, %b : memref<64xi8, "L1"> to memref<64xi8, "L1">
  return
}
func.func @outer() {
  // expected-note @+1 {{64 bytes are live here}}
  %a = memref.alloc() : memref<64xi8, "L1">
  // expected-error @+2 {{L1 memory needs 128 bytes}}
  // expected-note @+1 {{64 bytes are live here}}
  call @inner(%a) : (memref<64xi8, "L1">) -> ()
  return
}

// -----

// A size without a bound cannot be promised to fit.
func.func @dynamic(%n: index) {
  // expected-error @+1 {{its size has no known bound}}
  %a = memref.alloc(%n) : memref<?xi8, "L1">
  return
}

// -----

// A name that nearly matches is a mistake.
// expected-error @+1 {{there is a capacity for 'L1', but no buffer in that memory space}}
module {
  func.func @typo(%m: memref<4xi8, "l1">) {
    return
  }
}
