module {
  func.func @narrow(%arg0: i8, %arg1: memref<4xi64>, %arg2: !allo.Fixed<16, 8>, %arg3: i1, %arg4: memref<300xf32>) -> (i32, i64, i32, f32, i32, f32) attributes {itypes = "us_s_", names = ["high", "A", "x", "flag", "F"], otypes = "sss_s_"} {
    %alloc = memref.alloc() {name = "total"} : memref<i32>
    affine.for %arg5 = 0 to 4 {
      %0 = affine.load %alloc[] {from = "total"} : memref<i32>
      %1 = affine.load %arg1[%arg5] {from = "A"} : memref<4xi64>
      %2 = arith.extsi %0 : i32 to i65
      %3 = arith.extsi %1 : i64 to i65
      %4 = arith.addi %2, %3 : i65
      %5 = arith.trunci %4 : i65 to i32
      affine.store %5, %alloc[] {to = "total"} : memref<i32>
    } {loop_name = "i", op_name = "S_i_0"}
    %alloc_0 = memref.alloc() {name = "seen", signed} : memref<2xi1>
    %6 = arith.extui %arg0 : i8 to i32
    %c0_i32 = arith.constant 0 : i32
    %7 = arith.cmpi sgt, %6, %c0_i32 : i32
    %8 = arith.bitcast %7 {signed} : i1 to i1
    affine.store %8, %alloc_0[1] {to = "seen"} : memref<2xi1>
    %c4_i8 = arith.constant {unsigned} 4 : i8
    %9 = arith.shli %arg0, %c4_i8 {unsigned} : i8
    %10 = affine.load %alloc[] {from = "total"} : memref<i32>
    %11 = affine.load %arg1[0] {from = "A"} : memref<4xi64>
    %12 = arith.trunci %11 : i64 to i32
    %13 = affine.load %arg1[1] {from = "A"} : memref<4xi64>
    %14 = arith.trunci %13 : i64 to i32
    %15 = arith.extsi %12 : i32 to i33
    %16 = arith.extsi %14 : i32 to i33
    %17 = arith.addi %15, %16 : i33
    %18 = arith.trunci %17 : i33 to i32
    %19 = "allo.fixed_to_float"(%arg2) : (!allo.Fixed<16, 8>) -> f32
    %cst = arith.constant 3.000000e-01 : f32
    %20 = arith.mulf %19, %cst : f32
    %21 = affine.load %alloc_0[1] {from = "seen", signed} : memref<2xi1>
    %22 = arith.extsi %arg3 : i1 to i2
    %23 = arith.extsi %21 : i1 to i2
    %24 = arith.addi %22, %23 : i2
    %alloc_1 = memref.alloc() : memref<f32>
    affine.for %arg6 = 0 to 300 {
      %25 = affine.load %alloc_1[] : memref<f32>
      %26 = affine.load %arg4[%arg6] {from = "F"} : memref<300xf32>
      %27 = arith.addf %25, %26 : f32
      affine.store %27, %alloc_1[] : memref<f32>
    } {loop_name = "L_0", op_name = "sum_0"}
    %28 = affine.load %alloc_1[] : memref<f32>
    %29 = arith.extui %9 : i8 to i32
    %30 = arith.extsi %10 : i32 to i64
    %31 = arith.extsi %24 : i2 to i32
    return %29, %30, %18, %20, %31, %28 : i32, i64, i32, f32, i32, f32
  }
}
