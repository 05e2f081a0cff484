// The function cube.
module cube (
  input  logic clock,
  input  logic reset,
  input  logic start,
  output logic done,
  output logic A_read_enable,
  output logic [1:0] A_read_address,
  input  logic [7:0] A_read_data,
  output logic B_write_enable,
  output logic [1:0] B_write_address,
  output logic [7:0] B_write_data
);
  logic [1:0] n;

  // step0: straight code
  // At shared-unit.mlir:4: affine.for %arg2 = 0 to 4
  logic step0_enter;
  logic step0_valid;
  logic step0_advance;

  // The control of step0
  // At shared-unit.mlir:4: affine.for %arg2 = 0 to 4
  assign step0_advance = step0_valid;
  wire step0_finish = step0_advance;
  always_ff @(posedge clock) begin
    step0_valid <= reset ? 1'b0 : step0_enter;
  end

  // step1: depth 5, initiation interval 4, for the loop over n
  // At shared-unit.mlir:4: affine.for %arg2 = 0 to 4
  logic step1_enter;
  logic [4:0] step1_valid;
  logic [4:0] step1_advance;
  wire [1:0] sum = n + 2'd1;
  wire is_equal = n == 2'd3;
  wire opposite = ~is_equal;
  // At shared-unit.mlir:5: %0 = affine.load %arg0[%arg2]
  wire [7:0] a = A_read_data;
  // At shared-unit.mlir:10: %3 = arith.muli %1, %2
  logic [7:0] a_at2;
  logic [7:0] multiply_result;
  wire [7:0] square = multiply_result;
  // At shared-unit.mlir:15: %6 = arith.muli %4, %5
  wire [7:0] B_next = multiply_result;
  // At shared-unit.mlir:16: affine.store %6, %arg1[%arg2]
  logic [1:0] n_at1;
  logic opposite_at1;
  always_ff @(posedge clock) begin
    if (step1_advance[0]) begin
      n_at1 <= n;
      opposite_at1 <= opposite;
    end
    if (step1_advance[1]) a_at2 <= a;
  end

  // The control of step1
  // At shared-unit.mlir:4: affine.for %arg2 = 0 to 4
  assign step1_advance = step1_valid;
  wire step1_finish = step1_advance[4] & ~(|step1_valid[3:0]);
  always_ff @(posedge clock) begin
    step1_valid <= reset ? 5'd0 : {step1_advance[3:0], step1_enter | step1_advance[3] & opposite_at1};
  end

  // From step to step
  assign step0_enter = start;
  assign step1_enter = step0_finish;
  always_ff @(posedge clock) begin
    done <= ~reset & step1_finish;
  end

  // Operators, which stages and steps share
  // At shared-unit.mlir:10: %3 = arith.muli %1, %2
  cube_multiply_uint8 multiply_instance (
    .clock(clock),
    .advance(1'b1),
    .first(a_at2),
    .second(step1_valid[2] ? a_at2 : square),
    .result(multiply_result)
  );

  // Memories and variables
  assign A_read_enable = step1_advance[0];
  assign A_read_address = n;
  assign B_write_enable = step1_advance[4];
  assign B_write_address = n_at1;
  assign B_write_data = B_next;
  always_ff @(posedge clock) begin
    if (step0_advance | step1_advance[0]) n <= step0_valid ? 2'd0 : sum;
  end
endmodule

// One multiply, of depth 1. It moves on advance.
module cube_multiply_uint8 (
  input  logic clock,
  input  logic advance,
  input  logic [7:0] first,
  input  logic [7:0] second,
  output logic [7:0] result
);
  wire [7:0] product = first * second;
  logic [7:0] product_at1;
  assign result = product_at1;
  always_ff @(posedge clock) begin
    if (advance) product_at1 <= product;
  end
endmodule

/*
         lookup tables  flip flops  multipliers  block rams  memory bits
cube                15          28            1           0            0
streams              0           0            0           0            0
total               15          28            1           0            0
*/
