// The function pick.
module pick (
  input  logic clock,
  input  logic reset,
  input  logic start,
  output logic done,
  output logic A_0_read_enable,
  output logic [2:0] A_0_read_address,
  input  logic [7:0] A_0_read_data,
  output logic A_1_read_enable,
  output logic [2:0] A_1_read_address,
  input  logic [7:0] A_1_read_data,
  output logic B_write_enable,
  output logic [7:0] B_write_data,
  input  logic [2:0] at_value
);

  // step0: straight code
  logic step0_enter;
  logic [1:0] step0_valid;
  logic [1:0] step0_advance;
  // At banks.mlir:6: %1 = affine.load %arg0[symbol(%0)]
  wire [1:0] upper = at_value[2:1];
  wire both = at_value[0];
  wire opposite = ~both;
  wire [7:0] B_next = both ? A_1_read_data : A_0_read_data;

  // The control of step0
  assign step0_advance = step0_valid;
  wire step0_finish = step0_advance[1];
  always_ff @(posedge clock) begin
    step0_valid <= reset ? 2'd0 : {step0_advance[0], step0_enter};
  end

  // From step to step
  assign step0_enter = start;
  always_ff @(posedge clock) begin
    done <= ~reset & step0_finish;
  end

  // Memories and variables
  assign A_0_read_enable = step0_advance[0] & opposite;
  assign A_0_read_address = {1'b0, upper};
  assign A_1_read_enable = step0_advance[0] & both;
  assign A_1_read_address = {1'b0, upper};
  assign B_write_enable = step0_advance[1];
  assign B_write_data = B_next;
endmodule

/*
         lookup tables  flip flops  multipliers  block rams  memory bits
pick                11           3            0           0            0
streams              0           0            0           0            0
total               11           3            0           0            0
*/
