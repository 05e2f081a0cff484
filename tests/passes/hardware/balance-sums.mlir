// passes: balance-sums
// A chain of three becomes a tree of two levels.
module {
  func.func @add(%arg0: i32, %arg1: i32, %arg2: i32, %arg3: i32) -> i32 attributes {itypes = "ssss", names = ["a", "b", "c", "d"], otypes = "s"} {
    %0 = arith.addi %arg0, %arg1 : i32
    %1 = arith.addi %0, %arg2 : i32
    %2 = arith.addi %1, %arg3 : i32
    return %2 : i32
  }
}
