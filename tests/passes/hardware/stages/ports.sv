// The function smooth.
module smooth (
  input  logic clock,
  input  logic reset,
  input  logic start,
  output logic done,
  output logic A_read_enable,
  output logic [3:0] A_read_address,
  input  logic [7:0] A_read_data,
  output logic A_read1_enable,
  output logic [3:0] A_read1_address,
  input  logic [7:0] A_read1_data,
  output logic B_write_enable,
  output logic [2:0] B_write_address,
  output logic [7:0] B_write_data
);
  logic [2:0] n;

  // step0: straight code
  // At ports.mlir:4: affine.for %arg2 = 0 to 8
  logic step0_enter;
  logic step0_valid;
  logic step0_advance;

  // The control of step0
  // At ports.mlir:4: affine.for %arg2 = 0 to 8
  assign step0_advance = step0_valid;
  wire step0_finish = step0_advance;
  always_ff @(posedge clock) begin
    step0_valid <= reset ? 1'b0 : step0_enter;
  end

  // step1: depth 3, initiation interval 2, for the loop over n
  // At ports.mlir:4: affine.for %arg2 = 0 to 8
  logic step1_enter;
  logic [2:0] step1_valid;
  logic [2:0] step1_advance;
  wire [3:0] sum = {1'b0, n} + 4'd1;
  wire is_equal = n == 3'd7;
  wire opposite = ~is_equal;
  // At ports.mlir:7: %2 = arith.xori %0, %1
  wire [7:0] differs = A_read_data ^ A_read1_data;
  // At ports.mlir:8: %3 = affine.load %arg0[%arg2 + 2]
  wire [3:0] sum_1 = {1'b0, n} + 4'd2;
  logic [3:0] sum_1_at1;
  // At ports.mlir:9: %4 = arith.xori %2, %3
  logic [7:0] differs_at2;
  wire [7:0] B_next = differs_at2 ^ A_read_data;
  // At ports.mlir:10: affine.store %4, %arg1[%arg2]
  logic [2:0] n_at1;
  logic opposite_at1;
  always_ff @(posedge clock) begin
    if (step1_advance[0]) begin
      sum_1_at1 <= sum_1;
      n_at1 <= n;
      opposite_at1 <= opposite;
    end
    if (step1_advance[1]) differs_at2 <= differs;
  end

  // The control of step1
  // At ports.mlir:4: affine.for %arg2 = 0 to 8
  assign step1_advance = step1_valid;
  wire step1_finish = step1_advance[2] & ~(|step1_valid[1:0]);
  always_ff @(posedge clock) begin
    step1_valid <= reset ? 3'd0 : {step1_advance[1:0], step1_enter | step1_advance[1] & opposite_at1};
  end

  // From step to step
  assign step0_enter = start;
  assign step1_enter = step0_finish;
  always_ff @(posedge clock) begin
    done <= ~reset & step1_finish;
  end

  // Memories and variables
  assign A_read_enable = step1_advance[0] | step1_advance[1];
  assign A_read_address = step1_valid[0] ? {1'b0, n} : sum_1_at1;
  assign A_read1_enable = step1_advance[0];
  assign A_read1_address = sum;
  assign B_write_enable = step1_advance[2];
  assign B_write_address = n_at1;
  assign B_write_data = B_next;
  always_ff @(posedge clock) begin
    if (step0_advance | step1_advance[0]) n <= step0_valid ? 3'd0 : sum[2:0];
  end
endmodule

/*
         lookup tables  flip flops  multipliers  block rams  memory bits
smooth              32          23            0           0            0
streams              0           0            0           0            0
total               32          23            0           0            0
*/
