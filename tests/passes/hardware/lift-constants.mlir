// passes: expand-instances,simplify,assign-banks,lift-constants
// Five instances that differ in one number take it as an input.
module {
  func.func @cell_like_0(%arg0: memref<5xi32>, %arg1: index) attributes {itypes = "s_", names = ["a", "pid0"], otypes = ""} {
    %0 = affine.apply affine_map<()[s0] -> (s0 + 10)>()[%arg1]
    %1 = arith.index_cast %0 : index to i32
    affine.store %1, %arg0[symbol(%arg1)] {to = "a"} : memref<5xi32>
    return
  }
  func.func @row(%arg0: memref<5xi32>) attributes {dataflow, itypes = "s", names = ["A"], otypes = "", region} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %c4 = arith.constant 4 : index
    call @cell_like_0(%arg0, %c0) {instance = "cell_0"} : (memref<5xi32>, index) -> ()
    call @cell_like_0(%arg0, %c1) {instance = "cell_1"} : (memref<5xi32>, index) -> ()
    call @cell_like_0(%arg0, %c2) {instance = "cell_2"} : (memref<5xi32>, index) -> ()
    call @cell_like_0(%arg0, %c3) {instance = "cell_3"} : (memref<5xi32>, index) -> ()
    call @cell_like_0(%arg0, %c4) {instance = "cell_4"} : (memref<5xi32>, index) -> ()
    return
  }
}
