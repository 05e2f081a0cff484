// passes: refuse-wide-operators
// A multiplier of 5,000 bits is refused.
module {
  func.func @huge(%arg0: i5000, %arg1: i5000) -> i5000 attributes {itypes = "uu", names = ["a", "b"], otypes = "u"} {
    %0 = arith.muli %arg0, %arg1 {unsigned} : i5000
    return %0 : i5000
  }
}
