// passes: detach-depths
// The depth leaves the stream's type.
module {
  func.func @send_0(%arg0: !allo.stream<i32, 3>) attributes {itypes = "s", names = ["link_0"], otypes = ""} {
    %c5_i32 = arith.constant 5 : i32
    allo.stream_put(%arg0, %c5_i32) : !allo.stream<i32, 3> contains i32
    return
  }
  func.func @send_1(%arg0: !allo.stream<i32, 3>) attributes {itypes = "s", names = ["link_1"], otypes = ""} {
    %c5_i32 = arith.constant 5 : i32
    allo.stream_put(%arg0, %c5_i32) : !allo.stream<i32, 3> contains i32
    return
  }
  func.func @take_0(%arg0: memref<2xi32>, %arg1: !allo.stream<i32, 3>, %arg2: !allo.stream<i32, 3>) attributes {itypes = "sss", names = ["a", "link_0", "link_1"], otypes = ""} {
    %0 = allo.stream_get(%arg1) : !allo.stream<i32, 3> -> i32
    affine.store %0, %arg0[0] {to = "a"} : memref<2xi32>
    %1 = allo.stream_get(%arg2) : !allo.stream<i32, 3> -> i32
    affine.store %1, %arg0[1] {to = "a"} : memref<2xi32>
    return
  }
  func.func @two(%arg0: memref<2xi32>) attributes {dataflow, itypes = "s", names = ["A"], otypes = "", region} {
    %0 = allo.stream_construct() {channel = "link[0]", name = "link_0"} : !allo.stream<i32, 3>
    %1 = allo.stream_construct() {channel = "link[1]", name = "link_1"} : !allo.stream<i32, 3>
    call @send_0(%0) {instance = "send_0"} : (!allo.stream<i32, 3>) -> ()
    call @send_1(%1) {instance = "send_1"} : (!allo.stream<i32, 3>) -> ()
    call @take_0(%arg0, %0, %1) {instance = "take_0"} : (memref<2xi32>, !allo.stream<i32, 3>, !allo.stream<i32, 3>) -> ()
    return
  }
}
