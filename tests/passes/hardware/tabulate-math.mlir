// passes: tabulate-math
// The exponential of a float of four bits is a table.
module {
  func.func @small(%arg0: memref<1x!allo.BFloat<2, 1, specials = none>>) attributes {itypes = "_", names = ["A"], otypes = ""} {
    %0 = affine.load %arg0[0] {from = "A"} : memref<1x!allo.BFloat<2, 1, specials = none>>
    %1 = "allo.exp_bfloat"(%0) : (!allo.BFloat<2, 1, specials = none>) -> !allo.BFloat<2, 1, specials = none>
    affine.store %1, %arg0[0] {to = "A"} : memref<1x!allo.BFloat<2, 1, specials = none>>
    return
  }
}
