// Looks for two arrays that share a byte, one pair in each cycle.
module @NAME@ #(
  parameter int ARRAYS = 2,
  parameter int SIZE_BITS = 1,
  // It follows from the others.
  parameter int ARRAY_BITS = $clog2(ARRAYS)
) (
  input  logic clock,
  input  logic reset,
  input  logic begins,
  input  logic [ARRAYS*64-1:0] starts,
  input  logic [ARRAYS*SIZE_BITS-1:0] sizes,
  // A pair matters if one is written, and the other is not merely copied before that.
  input  logic [ARRAYS-1:0] written,
  input  logic [ARRAYS-1:0] exposed,
  // With `ends`: whether `array` starts inside another.
  output logic ends,
  output logic found,
  output logic [ARRAY_BITS-1:0] array
);
  localparam int LAST = ARRAYS - 1;
  wire [SIZE_BITS+63:0] places[ARRAYS];
  wire [ARRAYS-1:0] is_empty;
  genvar each;
  generate
    for (each = 0; each < ARRAYS; each = each + 1) begin : each_array
      assign places[each] = {sizes[SIZE_BITS*each+:SIZE_BITS], starts[64*each+:64]};
      assign is_empty[each] = sizes[SIZE_BITS*each+:SIZE_BITS] == '0;
    end
  endgenerate

  logic [ARRAY_BITS-1:0] outer, inner, chosen_inner, measured_inner;
  logic [63:0] outer_start, inner_start, distance;
  logic [SIZE_BITS-1:0] chosen_size, measured_size;
  logic [2:0] busy;
  logic [1:0] matters;
  wire is_row_end = inner == LAST[ARRAY_BITS-1:0];
  wire [SIZE_BITS+63:0] inner_place = places[inner];
  wire is_pair = written[outer] & exposed[inner] | written[inner] & exposed[outer];
  wire is_within = distance[63:SIZE_BITS] == '0 & distance[SIZE_BITS-1:0] < measured_size;
  always_ff @(posedge clock) begin
    busy <= reset ? '0 : {busy[1:0], begins | busy[0] & ~(is_row_end & outer == LAST[ARRAY_BITS-1:0])};
    ends <= ~reset & busy[2] & ~busy[1];
    if (~busy[0]) {outer, inner} <= '0;
    else if (~is_row_end) inner <= inner + 1'b1;
    else {outer, inner} <= {outer == LAST[ARRAY_BITS-1:0] ? outer : outer + 1'b1, {ARRAY_BITS{1'b0}}};
    {chosen_size, outer_start} <= places[outer];
    {inner_start, chosen_inner} <= {inner_place[63:0], inner};
    {distance, measured_size, measured_inner} <= {inner_start - outer_start, chosen_size, chosen_inner};
    matters <= {matters[0], busy[0] & outer != inner & is_pair & ~is_empty[inner]};
    if (reset | begins) found <= 1'b0;
    else if (busy[2] & matters[1] & is_within) {found, array} <= {1'b1, measured_inner};
  end

  wire unused = &{1'b0, inner_place[SIZE_BITS+63:64]};
endmodule
