// passes: refuse-large-items
// An item of 131,072 bits is no wire.
module {
  func.func @send_0(%arg0: !allo.stream<memref<4096xi32>, 2>) attributes {itypes = "s", names = ["link"], otypes = ""} {
    %alloc = memref.alloc() {name = "block"} : memref<4096xi32>
    allo.stream_put(%arg0, %alloc) : !allo.stream<memref<4096xi32>, 2> contains memref<4096xi32>
    return
  }
  func.func @take_0(%arg0: !allo.stream<memref<4096xi32>, 2>) attributes {itypes = "s", names = ["link"], otypes = ""} {
    %0 = allo.stream_get(%arg0) : !allo.stream<memref<4096xi32>, 2> -> memref<4096xi32>
    return
  }
  func.func @large() attributes {dataflow, itypes = "", otypes = "", region} {
    %0 = allo.stream_construct() {name = "link"} : !allo.stream<memref<4096xi32>, 2>
    call @send_0(%0) {instance = "send_0"} : (!allo.stream<memref<4096xi32>, 2>) -> ()
    call @take_0(%0) {instance = "take_0"} : (!allo.stream<memref<4096xi32>, 2>) -> ()
    return
  }
}
