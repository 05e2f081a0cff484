// A multiplier block with its registers: one before it, and the rest after it.
@ATTRIBUTES@module @NAME@ #(
  parameter int LEFT = 1,
  parameter int RIGHT = 1,
  parameter bit SIGNED = 0,
  parameter int STAGES = 2,
  // One for all the registers, or one for each.
  parameter int ENABLES = 1
) (
  input  logic clock,
  input  logic [ENABLES-1:0] advance,
  input  logic [LEFT-1:0] left,
  input  logic [RIGHT-1:0] right,
  output logic [LEFT+RIGHT-1:0] product
);
@BEFORE@  logic [LEFT-1:0] left_held;
  logic [RIGHT-1:0] right_held;
  logic [LEFT+RIGHT-1:0] exact, middle;
  always_ff @(posedge clock) begin
    if (advance[0]) begin
      left_held <= left;
      right_held <= right;
    end
    if (advance[ENABLES-1]) product <= middle;
  end
  generate
    if (SIGNED) begin : with_signs
      assign exact = $signed(left_held) * $signed(right_held);
    end else begin : without_signs
      assign exact = left_held * right_held;
    end
    if (STAGES == 3) begin : pipelined
      always_ff @(posedge clock) if (advance[ENABLES/2]) middle <= exact;
    end else begin : direct
      assign middle = exact;
    end
  endgenerate
@AFTER@endmodule
