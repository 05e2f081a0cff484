// Passes the beats of one request after another, between the bus and the words of an array. An array that starts on
// a multiple of the bus's bytes moves a beat in each cycle. For any other, each beat is turned by one byte in a cycle
// and then joins the next, which takes no barrel shifter.
module @NAME@ #(
  parameter int LANE_BITS = 2,
  // Of a lane: a byte, and for a write its strobe above it.
  parameter int WIDTH = 8,
  parameter int CLIENT_BITS = 1,
  // Without it, every offset must be zero.
  parameter bit MAY_TURN = 1
) (
  input  logic clock,
  input  logic reset,
  // The oldest request, as `requests` gave it.
  input  logic has_request,
  output logic takes_request,
  input  logic [CLIENT_BITS-1:0] client,
  input  logic [6:0] length,
  input  logic [7:0] first_length,
  input  logic [LANE_BITS-1:0] offset,
  input  logic spills,

  input  logic in_valid,
  output logic in_ready,
  input  logic [(WIDTH<<LANE_BITS)-1:0] in_lanes,
  output logic out_valid,
  input  logic out_ready,
  output logic [(WIDTH<<LANE_BITS)-1:0] out_lanes,
  // Of a request, or for a write of a burst.
  output logic out_last,
  output logic [CLIENT_BITS-1:0] out_client
);
  localparam int LANES = 1 << LANE_BITS;
  localparam bit WRITES = WIDTH > 8;

  // Once a beat is turned, its upper lanes leave with the lower ones of the beat before it. Its own lower lanes
  // then take a second step.
  logic [WIDTH*LANES-1:0] turned;
  logic [LANE_BITS-1:0] turns_left;
  logic [CLIENT_BITS-1:0] held_client;
  logic [7:0] taken;
  logic holds, turns, is_shifted, is_first, is_second_step, flushes, is_last;
  wire steps = holds & ~turns & (~out_valid | out_ready);
  wire leaves = steps & (~is_shifted | is_second_step);
  wire emits = steps & (is_second_step ? flushes : WRITES | ~is_shifted | ~is_first);
  wire takes = in_valid & in_ready;
  wire is_last_in = taken == {1'b0, length} + {7'b0, spills & MAY_TURN & ~WRITES};
  wire has_offset = MAY_TURN & offset != '0;
  wire will_flush = is_last_in & has_offset & spills == WRITES;
  wire [LANE_BITS-1:0] shift = WRITES ? offset : ~offset + 1'b1;
  assign in_ready = has_request & (~holds | leaves);
  assign takes_request = takes & is_last_in;

  always_ff @(posedge clock) begin
    holds <= ~reset & (takes | holds & ~leaves);
    is_second_step <= MAY_TURN & ~reset & (steps ? ~leaves : is_second_step);
    out_valid <= ~reset & (emits | out_valid & ~out_ready);
    if (reset | takes_request) taken <= '0;
    else if (takes) taken <= taken + 1'b1;
    if (reset | !MAY_TURN) turns <= 1'b0;
    else if (takes) turns <= has_offset;
    else if (turns_left == 1) turns <= 1'b0;
    if (takes) begin
      {is_shifted, held_client} <= {has_offset, client};
      {is_first, flushes} <= {taken == '0, will_flush};
      is_last <= is_last_in & ~will_flush | WRITES & taken == first_length;
    end
    if (turns) begin
      turned <= {turned[WIDTH*(LANES-1)-1:0], turned[WIDTH*LANES-1-:WIDTH]};
      turns_left <= turns_left - 1'b1;
    end else if (takes) begin
      {turned, turns_left} <= {in_lanes, shift};
    end
    if (emits) {out_last, out_client} <= {is_second_step | is_last, held_client};
  end

  // It follows the turns, which takes no decoder.
  logic [LANES-1:0] is_upper;
  always_ff @(posedge clock)
    if (takes | !MAY_TURN) is_upper <= '1;
    else if (turns) is_upper <= is_upper << 1;

  genvar each;
  generate
    for (each = 0; each < LANES; each = each + 1) begin : each_lane
      logic [7:0] data;
      wire loads = is_upper[each] != is_second_step;
      assign out_lanes[WIDTH*each+:8] = data;
      // A lane with no strobe is never unknown on the bus.
      always_ff @(posedge clock)
        if (reset & WRITES) data <= '0;
        else if (steps & loads) data <= turned[WIDTH*each+:8];
      if (WRITES) begin : strobed
        logic strobe;
        assign out_lanes[WIDTH*each+8] = strobe;
        always_ff @(posedge clock)
          if (steps) strobe <= loads ? turned[WIDTH*each+8] : strobe & ~is_second_step & ~is_first;
      end
    end
  endgenerate
endmodule
