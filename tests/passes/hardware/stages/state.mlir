// A table, a Stateful memory and a Stateful register.
module {
  memref.global "private" @__stateful_recall_seen_1 : memref<16xi8> = dense<0> {unsigned}
  memref.global "private" @__stateful_recall_calls_2 : memref<i8> = dense<1> {unsigned}
  memref.global "private" constant @table : memref<16xi8> = dense<[0, 1, 4, 9, 0, 1, 4, 9, 0, 1, 4, 9, 0, 1, 4, 9]> {unsigned}
  func.func @recall(%arg0: i4) -> i8 attributes {itypes = "u", names = ["key"], otypes = "u"} {
    %0 = memref.get_global @__stateful_recall_seen_1 : memref<16xi8> {unsigned, variable = "seen"}
    %1 = memref.get_global @__stateful_recall_calls_2 : memref<i8> {unsigned, variable = "calls"}
    %2 = arith.index_castui %arg0 : i4 to index
    %3 = memref.get_global @table : memref<16xi8> {unsigned, variable = "table"}
    %4 = affine.load %1[] {from = "calls", unsigned} : memref<i8>
    %c1_i8 = arith.constant {unsigned} 1 : i8
    %5 = arith.addi %4, %c1_i8 {unsigned} : i8
    affine.store %5, %1[] {to = "calls"} : memref<i8>
    %6 = affine.load %0[symbol(%2)] {from = "seen", unsigned} : memref<16xi8>
    %alloc = memref.alloc() {name = "old", unsigned} : memref<i8>
    affine.store %6, %alloc[] {to = "old"} : memref<i8>
    %7 = affine.load %1[] {from = "calls", unsigned} : memref<i8>
    %8 = affine.load %3[symbol(%2)] {from = "table", unsigned} : memref<16xi8>
    %9 = arith.xori %7, %8 {unsigned} : i8
    affine.store %9, %0[symbol(%2)] {to = "seen"} : memref<16xi8>
    %10 = affine.load %alloc[] {from = "old", unsigned} : memref<i8>
    return %10 : i8
  }
}
