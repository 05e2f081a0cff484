// passes: refuse-foreign-code
// A user's C++ cannot become SystemVerilog.
module {
  func.func @mix() attributes {external = "mix", external_includes = [], external_path = "mix.cpp", external_symbol = "alluvion_ip_0", itypes = "", otypes = ""} {
    return
  }
  func.func @top() attributes {itypes = "", otypes = ""} {
    func.call @mix() : () -> ()
    return
  }
}
