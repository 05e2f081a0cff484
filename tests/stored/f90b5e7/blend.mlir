module {
  memref.global "private" constant @table : memref<6xi8> = dense<[3, -1, 4, -1, 5, -9]>
  memref.global "private" @__stateful_blend_calls_1 : memref<i32> = dense<2>
  func.func @blend(%arg0: memref<8x6x!allo.Fixed<16, 8>>, %arg1: memref<6xbf16>, %arg2: i12) -> memref<8xf32> attributes {itypes = "__s", names = ["A", "B", "gain"], otypes = "_"} {
    "allo.partition"(%arg0) {dim = 2 : i32, factor = 2 : i32, kind = "cyclic", layout = "affine_map<(d0, d1) -> (0, d1 mod 2, d0, d1 floordiv 2)>"} : (memref<8x6x!allo.Fixed<16, 8>>) -> () loc("<kernel b4c9d776>":2:1)
    %0 = memref.get_global @__stateful_blend_calls_1 : memref<i32> {variable = "calls"} loc("<kernel b4c9d776>":4:5)
    %1 = memref.get_global @table : memref<6xi8> {variable = "table"} loc("<kernel b4c9d776>":3:5)
    %alloc = memref.alloc() {name = "out"} : memref<8xf32> loc("<kernel b4c9d776>":5:5)
    %2 = affine.load %0[] {from = "calls"} : memref<i32> loc("<kernel b4c9d776>":6:5)
    %3 = arith.extsi %2 : i32 to i33 loc("<kernel b4c9d776>":6:5)
    %c1_i33 = arith.constant 1 : i33 loc("<kernel b4c9d776>":6:5)
    %4 = arith.addi %3, %c1_i33 : i33 loc("<kernel b4c9d776>":6:5)
    %5 = arith.trunci %4 : i33 to i32 loc("<kernel b4c9d776>":6:5)
    affine.store %5, %0[] {to = "calls"} : memref<i32> loc("<kernel b4c9d776>":6:5)
    affine.for %arg3 = 0 to 2 {
      affine.for %arg4 = 0 to 4 {
        affine.for %arg5 = 0 to 6 {
          %c4 = arith.constant 4 : index loc("<kernel b4c9d776>":8:12)
          %6 = arith.cmpi eq, %arg5, %c4 : index loc("<kernel b4c9d776>":8:12)
          scf.if %6 {
            "allo.continue"() : () -> () loc("<kernel b4c9d776>":9:13)
          } loc("<kernel b4c9d776>":8:9)
          %7 = affine.load %alloc[%arg3 * 4 + %arg4] {from = "out"} : memref<8xf32> loc("<kernel b4c9d776>":10:9)
          %8 = affine.load %arg0[%arg3 * 4 + %arg4, %arg5] {from = "A"} : memref<8x6x!allo.Fixed<16, 8>> loc("<kernel b4c9d776>":10:19)
          %9 = affine.load %1[%arg5] {from = "table"} : memref<6xi8> loc("<kernel b4c9d776>":10:29)
          %10 = "allo.int_to_fixed"(%9) : (i8) -> !allo.Fixed<8, 0> loc("<kernel b4c9d776>":10:19)
          %11 = "allo.mul_fixed"(%8, %10) : (!allo.Fixed<16, 8>, !allo.Fixed<8, 0>) -> !allo.Fixed<24, 8> loc("<kernel b4c9d776>":10:19)
          %12 = affine.load %arg1[%arg5] {from = "B"} : memref<6xbf16> loc("<kernel b4c9d776>":10:40)
          %c1_i12 = arith.constant 1 : i12 loc("<kernel b4c9d776>":10:48)
          %13 = arith.shrsi %arg2, %c1_i12 : i12 loc("<kernel b4c9d776>":10:48)
          %14 = arith.sitofp %13 : i12 to bf16 loc("<kernel b4c9d776>":10:40)
          %15 = arith.mulf %12, %14 : bf16 loc("<kernel b4c9d776>":10:40)
          %16 = "allo.fixed_to_float"(%11) : (!allo.Fixed<24, 8>) -> bf16 loc("<kernel b4c9d776>":10:19)
          %17 = arith.addf %16, %15 : bf16 loc("<kernel b4c9d776>":10:19)
          %18 = affine.load %0[] {from = "calls"} : memref<i32> loc("<kernel b4c9d776>":10:61)
          %19 = arith.sitofp %18 : i32 to bf16 loc("<kernel b4c9d776>":10:19)
          %20 = arith.addf %17, %19 : bf16 loc("<kernel b4c9d776>":10:19)
          %21 = arith.extf %20 : bf16 to f32 loc("<kernel b4c9d776>":10:9)
          %22 = arith.addf %7, %21 : f32 loc("<kernel b4c9d776>":10:9)
          affine.store %22, %alloc[%arg3 * 4 + %arg4] {to = "out"} : memref<8xf32> loc("<kernel b4c9d776>":10:9)
        } {loop_name = "j", pipeline_ii = 1 : i32} loc("<kernel b4c9d776>":7:5)
      } {loop_name = "i.inner"} loc("<kernel b4c9d776>":7:5)
    } {loop_name = "i.outer", op_name = "S_i_j_0"} loc("<kernel b4c9d776>":7:5)
    return %alloc : memref<8xf32> loc("<kernel b4c9d776>":11:5)
  } loc("<kernel b4c9d776>":2:1)
}
