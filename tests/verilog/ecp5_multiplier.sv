// Runs the multiplier that names the ECP5's primitive beside the one that simulators see.
module compared #(parameter int LEFT = 18, RIGHT = 18, SIGNED = 0, ENABLES = 1) (input clock);
  logic [ENABLES-1:0] advance;
  logic [LEFT-1:0] left;
  logic [RIGHT-1:0] right;
  wire [LEFT+RIGHT-1:0] found, expected;
  named #(LEFT, RIGHT, SIGNED, 2, ENABLES) one (.clock, .advance, .left, .right, .product(found));
  plain #(LEFT, RIGHT, SIGNED, 2, ENABLES) other (.clock, .advance, .left, .right, .product(expected));
  always @(negedge clock) begin
    if (!$isunknown(expected)) $display("%s", found === expected ? "same" : "different");
    {advance, left, right} <= {$random, $random};
  end
endmodule

module bench;
  logic clock = 0;
  initial repeat (400) #1 clock = !clock;
  for (genvar kind = 0; kind < 4; kind++) begin
    compared #(18, 18, kind % 2, 1 + kind / 2) full (clock);
    compared #(16, 9, kind % 2, 1 + kind / 2) narrow (clock);
  end
endmodule
