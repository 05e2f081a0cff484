"builtin.module"() ({
  "memref.global"() <{constant, initial_value = dense<[3, -1, 4, -1, 5, -9]> : tensor<6xi8>, sym_name = "table", sym_visibility = "private", type = memref<6xi8>}> : () -> ()
  "memref.global"() <{initial_value = dense<2> : tensor<i32>, sym_name = "__stateful_blend_calls_1", sym_visibility = "private", type = memref<i32>}> : () -> ()
  "func.func"() <{function_type = (!allo.memref<8x6x!allo.Fixed<16, 8>>, memref<6xbf16>, i12) -> memref<8xf32>, sym_name = "blend"}> ({
  ^bb0(%arg0: !allo.memref<8x6x!allo.Fixed<16, 8>>, %arg1: memref<6xbf16>, %arg2: i12):
    "allo.partition"(%arg0) {dim = 2 : i32, factor = 2 : i32, kind = "cyclic", layout = "affine_map<(d0, d1) -> (0, d1 mod 2, d0, d1 floordiv 2)>"} : (!allo.memref<8x6x!allo.Fixed<16, 8>>) -> ()
    %0 = "memref.get_global"() <{name = @__stateful_blend_calls_1}> {variable = "calls"} : () -> memref<i32>
    %1 = "memref.get_global"() <{name = @table}> {variable = "table"} : () -> memref<6xi8>
    %alloc = "memref.alloc"() <{operandSegmentSizes = array<i32: 0, 0>}> {name = "out"} : () -> memref<8xf32>
    %2 = "affine.load"(%0) <{map = affine_map<() -> ()>}> {from = "calls"} : (memref<i32>) -> i32
    %3 = "arith.extsi"(%2) : (i32) -> i33
    %c1_i33 = "arith.constant"() <{value = 1 : i33}> : () -> i33
    %4 = "arith.addi"(%3, %c1_i33) : (i33, i33) -> i33
    %5 = "arith.trunci"(%4) : (i33) -> i32
    "affine.store"(%5, %0) <{map = affine_map<() -> ()>}> {to = "calls"} : (i32, memref<i32>) -> ()
    "affine.for"() <{lowerBoundMap = affine_map<() -> (0)>, operandSegmentSizes = array<i32: 0, 0, 0>, step = 1 : index, upperBoundMap = affine_map<() -> (2)>}> ({
    ^bb0(%arg3: index):
      "affine.for"() <{lowerBoundMap = affine_map<() -> (0)>, operandSegmentSizes = array<i32: 0, 0, 0>, step = 1 : index, upperBoundMap = affine_map<() -> (4)>}> ({
      ^bb0(%arg4: index):
        "affine.for"() <{lowerBoundMap = affine_map<() -> (0)>, operandSegmentSizes = array<i32: 0, 0, 0>, step = 1 : index, upperBoundMap = affine_map<() -> (6)>}> ({
        ^bb0(%arg5: index):
          %c4 = "arith.constant"() <{value = 4 : index}> : () -> index
          %6 = "arith.cmpi"(%arg5, %c4) <{predicate = 0 : i64}> : (index, index) -> i1
          "scf.if"(%6) ({
            "allo.continue"() : () -> ()
            "scf.yield"() : () -> ()
          }, {
          }) : (i1) -> ()
          %7 = "affine.load"(%alloc, %arg3, %arg4) <{map = affine_map<(d0, d1) -> (d0 * 4 + d1)>}> {from = "out"} : (memref<8xf32>, index, index) -> f32
          %8 = "allo.load"(%arg0, %arg3, %arg4, %arg5) <{map = affine_map<(d0, d1, d2) -> (d0 * 4 + d1, d2)>}> {from = "A"} : (!allo.memref<8x6x!allo.Fixed<16, 8>>, index, index, index) -> !allo.Fixed<16, 8>
          %9 = "affine.load"(%1, %arg5) <{map = affine_map<(d0) -> (d0)>}> {from = "table"} : (memref<6xi8>, index) -> i8
          %10 = "allo.int_to_fixed"(%9) : (i8) -> !allo.Fixed<8, 0>
          %11 = "allo.mul_fixed"(%8, %10) : (!allo.Fixed<16, 8>, !allo.Fixed<8, 0>) -> !allo.Fixed<24, 8>
          %12 = "affine.load"(%arg1, %arg5) <{map = affine_map<(d0) -> (d0)>}> {from = "B"} : (memref<6xbf16>, index) -> bf16
          %c1_i12 = "arith.constant"() <{value = 1 : i12}> : () -> i12
          %13 = "arith.shrsi"(%arg2, %c1_i12) : (i12, i12) -> i12
          %14 = "arith.sitofp"(%13) : (i12) -> bf16
          %15 = "arith.mulf"(%12, %14) : (bf16, bf16) -> bf16
          %16 = "allo.fixed_to_float"(%11) : (!allo.Fixed<24, 8>) -> bf16
          %17 = "arith.addf"(%16, %15) : (bf16, bf16) -> bf16
          %18 = "affine.load"(%0) <{map = affine_map<() -> ()>}> {from = "calls"} : (memref<i32>) -> i32
          %19 = "arith.sitofp"(%18) : (i32) -> bf16
          %20 = "arith.addf"(%17, %19) : (bf16, bf16) -> bf16
          %21 = "arith.extf"(%20) : (bf16) -> f32
          %22 = "arith.addf"(%7, %21) : (f32, f32) -> f32
          "affine.store"(%22, %alloc, %arg3, %arg4) <{map = affine_map<(d0, d1) -> (d0 * 4 + d1)>}> {to = "out"} : (f32, memref<8xf32>, index, index) -> ()
          "affine.yield"() : () -> ()
        }) {loop_name = "j", pipeline_ii = 1 : i32} : () -> ()
        "affine.yield"() : () -> ()
      }) {loop_name = "i.inner"} : () -> ()
      "affine.yield"() : () -> ()
    }) {loop_name = "i.outer", op_name = "S_i_j_0"} : () -> ()
    "func.return"(%alloc) : (memref<8xf32>) -> ()
  }) {itypes = "__s", names = ["A", "B", "gain"], otypes = "_"} : () -> ()
}) : () -> ()
