// passes: balance-extremes
// A chain of three becomes a tree of two levels.
module {
  func.func @most(%arg0: i32, %arg1: i32, %arg2: i32, %arg3: i32) -> i32 attributes {itypes = "ssss", names = ["a", "b", "c", "d"], otypes = "s"} {
    %0 = arith.maxsi %arg0, %arg1 : i32
    %1 = arith.maxsi %0, %arg2 : i32
    %2 = arith.maxsi %1, %arg3 : i32
    return %2 : i32
  }
}
