// passes: refuse-wide-operators
// A divider by a variable has a lower limit than a multiplier.
module {
  func.func @huge(%arg0: i2000, %arg1: i2000) -> i2000 attributes {itypes = "uu", names = ["a", "b"], otypes = "u"} {
    %0 = arith.divui %arg0, %arg1 {unsigned} : i2000
    return %0 : i2000
  }
}
