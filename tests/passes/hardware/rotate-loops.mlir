// passes: rotate-loops
// The flag starts clear, so it is tested only after the `get` that sets it.
module {
  func.func @skip(%arg0: !allo.stream<i1, 2>) attributes {itypes = "u", names = ["link"], otypes = ""} {
    %alloc = memref.alloc() {name = "last"} : memref<i1>
    scf.while : () -> () {
      %0 = affine.load %alloc[] {from = "last"} : memref<i1>
      %true = arith.constant true
      %1 = arith.xori %0, %true : i1
      scf.condition(%1)
    } do {
      %2 = allo.stream_get(%arg0) {unsigned} : !allo.stream<i1, 2> -> i1
      affine.store %2, %alloc[] {to = "last"} : memref<i1>
      scf.yield
    }
    return
  }
}
