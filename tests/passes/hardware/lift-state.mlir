// passes: lift-state
// The top function names the state, and passes it down.
module {
  memref.global "private" @__stateful_tick_count_1 : memref<i32> = dense<0>
  func.func @tick(%arg0: memref<1xi32>) attributes {itypes = "s", names = ["A"], otypes = ""} {
    %0 = memref.get_global @__stateful_tick_count_1 : memref<i32> {variable = "count"}
    %1 = affine.load %0[] {from = "count"} : memref<i32>
    affine.store %1, %arg0[0] {to = "A"} : memref<1xi32>
    %c1_i32 = arith.constant 1 : i32
    affine.store %c1_i32, %0[] {to = "count"} : memref<i32>
    return
  }
  func.func @ticks(%arg0: memref<1xi32>) attributes {itypes = "s", names = ["A"], otypes = ""} {
    call @tick(%arg0) : (memref<1xi32>) -> ()
    return
  }
}
