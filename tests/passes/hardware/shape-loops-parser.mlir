// passes: simplify,drop-fills,shape-loops
// Two `get`s of one stream become one, and a state.
module {
  func.func @parse(%arg0: !allo.stream<i8, 2>, %arg1: memref<8xi8>) attributes {itypes = "uu", names = ["link", "out"], otypes = ""} {
    affine.for %arg2 = 0 to 8 {
      %0 = allo.stream_get(%arg0) {unsigned} : !allo.stream<i8, 2> -> i8
      %alloc = memref.alloc() {name = "kind", unsigned} : memref<i8>
      affine.store %0, %alloc[] {to = "kind"} : memref<i8>
      scf.while : () -> () {
        %1 = allo.stream_get(%arg0) {unsigned} : !allo.stream<i8, 2> -> i8
        %2 = arith.extui %1 : i8 to i32
        %c0_i32 = arith.constant 0 : i32
        %3 = arith.cmpi ne, %2, %c0_i32 : i32
        scf.condition(%3)
      } do {
        %4 = affine.load %alloc[] {from = "kind", unsigned} : memref<i8>
        affine.store %4, %arg1[%arg2] {to = "out"} : memref<8xi8>
        scf.yield
      }
    } {loop_name = "n", op_name = "S_n_0"}
    return
  }
}
