// passes: gather-launches
// An argument that is made between two calls moves ahead of them.
module {
  func.func @set(%value: i32) attributes {itypes = "s", otypes = ""} {
    return
  }
  func.func @top() attributes {itypes = "", otypes = "", region} {
    %one = arith.constant 1 : i32
    func.call @set(%one) : (i32) -> ()
    %two = arith.constant 2 : i32
    func.call @set(%two) : (i32) -> ()
    return
  }
}
