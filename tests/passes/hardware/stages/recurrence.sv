// The function count.
module count (
  input  logic clock,
  input  logic reset,
  input  logic start,
  output logic done,
  output logic A_read_enable,
  output logic [2:0] A_read_address,
  input  logic [1:0] A_read_data,
  output logic B_read_enable,
  output logic [3:0] B_read_address,
  input  logic [7:0] B_read_data,
  output logic B_write_enable,
  output logic [3:0] B_write_address,
  output logic [7:0] B_write_data
);
  logic [2:0] n;
  logic B_stored1;
  logic [1:0] B_address1;
  logic [7:0] B_element1;

  // step0: straight code
  // At recurrence.mlir:4: affine.for %arg2 = 0 to 8
  logic step0_enter;
  logic step0_valid;
  logic step0_advance;

  // The control of step0
  // At recurrence.mlir:4: affine.for %arg2 = 0 to 8
  assign step0_advance = step0_valid;
  wire step0_finish = step0_advance;
  always_ff @(posedge clock) begin
    step0_valid <= reset ? 1'b0 : step0_enter;
  end

  // step1: depth 3, initiation interval 1, for the loop over n
  // At recurrence.mlir:4: affine.for %arg2 = 0 to 8
  logic step1_enter;
  logic [2:0] step1_valid;
  logic [2:0] step1_advance;
  wire [2:0] sum = n + 3'd1;
  wire is_equal = n == 3'd7;
  wire opposite = ~is_equal;
  // At recurrence.mlir:7: %2 = memref.load %arg1[%1]
  wire is_equal_1 = A_read_data == B_address1;
  logic B_stored1_at1;
  wire both = B_stored1_at1 & is_equal_1;
  wire opposite_1 = ~both;
  logic both_at2;
  wire [7:0] chosen = both_at2 ? B_element1 : B_read_data;
  // At recurrence.mlir:9: %3 = arith.addi %2, %c1_i8
  wire [7:0] sum_1 = chosen + 8'd1;
  wire [7:0] B_next = sum_1;
  // At recurrence.mlir:10: memref.store %3, %arg1[%1]
  logic [1:0] A_read_data_at2;
  always_ff @(posedge clock) begin
    B_stored1_at1 <= B_stored1;
    both_at2 <= both;
    A_read_data_at2 <= A_read_data;
  end

  // The control of step1
  // At recurrence.mlir:4: affine.for %arg2 = 0 to 8
  assign step1_advance = step1_valid;
  wire step1_finish = step1_advance[2] & ~(|step1_valid[1:0]);
  always_ff @(posedge clock) begin
    step1_valid <= reset ? 3'd0 : {step1_advance[1:0], step1_enter | step1_advance[0] & opposite};
  end

  // From step to step
  assign step0_enter = start;
  assign step1_enter = step0_finish;
  always_ff @(posedge clock) begin
    done <= ~reset & step1_finish;
  end

  // Memories and variables
  assign A_read_enable = step1_advance[0];
  assign A_read_address = n;
  assign B_read_enable = step1_advance[1] & opposite_1;
  assign B_read_address = {2'd0, A_read_data};
  assign B_write_enable = step1_advance[2];
  assign B_write_address = {2'd0, A_read_data_at2};
  assign B_write_data = B_next;
  always_ff @(posedge clock) begin
    if (step0_advance | step1_advance[0]) n <= step0_valid ? 3'd0 : sum;
    if (step0_advance | step1_advance[0]) B_stored1 <= step0_valid ? 1'b0 : 1'b1;
    if (step1_advance[1]) B_address1 <= A_read_data;
    if (step1_advance[2]) B_element1 <= B_next;
  end
endmodule

/*
         lookup tables  flip flops  multipliers  block rams  memory bits
count               28          23            0           0            0
streams              0           0            0           0            0
total               28          23            0           0            0
*/
