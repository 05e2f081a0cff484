module {
  func.func @stage_0(%arg0: memref<8xi32>, %arg1: memref<8xi32>, %arg2: !allo.stream<i32, 2, [3]>, %arg3: index) attributes {itypes = "sss_", names = ["a", "b", "links", "pid0"], otypes = ""} {
    affine.for %arg4 = 0 to 8 {
      %0 = affine.load %arg0[%arg4] {from = "a"} : memref<8xi32>
      "allo.stream_put"(%arg2, %0) <{map = affine_map<() -> (0)>}> : (!allo.stream<i32, 2, [3]>, i32) -> ()
    } {loop_name = "i", op_name = "S_i_0"}
    return
  }
  func.func @stage_like_1(%arg0: memref<8xi32>, %arg1: memref<8xi32>, %arg2: !allo.stream<i32, 2, [3]>, %arg3: index) attributes {itypes = "sss_", names = ["a", "b", "links", "pid0"], otypes = ""} {
    affine.for %arg4 = 0 to 8 {
      %0 = "allo.stream_get"(%arg2, %arg3) <{map = affine_map<()[s0] -> (s0 - 1)>}> : (!allo.stream<i32, 2, [3]>, index) -> i32
      %1 = arith.extsi %0 : i32 to i64
      %c2_i64 = arith.constant 2 : i64
      %2 = arith.muli %1, %c2_i64 : i64
      %3 = arith.extsi %2 : i64 to i65
      %4 = arith.index_cast %arg3 : index to i65
      %5 = arith.addi %3, %4 : i65
      %6 = arith.trunci %5 : i65 to i32
      "allo.stream_put"(%arg2, %6, %arg3) <{map = affine_map<()[s0] -> (s0)>}> : (!allo.stream<i32, 2, [3]>, i32, index) -> ()
    } {loop_name = "i", op_name = "S_i_0"}
    return
  }
  func.func @stage_3(%arg0: memref<8xi32>, %arg1: memref<8xi32>, %arg2: !allo.stream<i32, 2, [3]>, %arg3: index) attributes {itypes = "sss_", names = ["a", "b", "links", "pid0"], otypes = ""} {
    affine.for %arg4 = 0 to 8 {
      %0 = "allo.stream_get"(%arg2) <{map = affine_map<() -> (2)>}> : (!allo.stream<i32, 2, [3]>) -> i32
      affine.store %0, %arg1[%arg4] {to = "b"} : memref<8xi32>
    } {loop_name = "i", op_name = "S_i_0"}
    return
  }
  func.func @chain(%arg0: memref<8xi32>, %arg1: memref<8xi32>) attributes {dataflow, itypes = "ss", names = ["A", "B"], otypes = "", region} {
    %0 = allo.stream_construct() {name = "links"} : !allo.stream<i32, 2, [3]>
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    call @stage_0(%arg0, %arg1, %0, %c0) {instance = "stage_0"} : (memref<8xi32>, memref<8xi32>, !allo.stream<i32, 2, [3]>, index) -> ()
    call @stage_like_1(%arg0, %arg1, %0, %c1) {instance = "stage_1"} : (memref<8xi32>, memref<8xi32>, !allo.stream<i32, 2, [3]>, index) -> ()
    call @stage_like_1(%arg0, %arg1, %0, %c2) {instance = "stage_2"} : (memref<8xi32>, memref<8xi32>, !allo.stream<i32, 2, [3]>, index) -> ()
    call @stage_3(%arg0, %arg1, %0, %c3) {instance = "stage_3"} : (memref<8xi32>, memref<8xi32>, !allo.stream<i32, 2, [3]>, index) -> ()
    return
  }
}
