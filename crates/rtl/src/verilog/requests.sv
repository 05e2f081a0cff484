// Takes its clients' requests in turn, and gives an AXI address channel their bursts. A request counts words from
// the start of an array, which may be at any byte.
module @NAME@ #(
  parameter int CLIENTS = 1,
  parameter int ARRAYS = 1,
  parameter int WORD_BITS = 7,
  // They number the bytes of a word.
  parameter int LANE_BITS = 2,
  // A power of two.
  parameter int IN_FLIGHT = 2,
  // These follow from the others.
  parameter int CLIENT_BITS = CLIENTS > 1 ? $clog2(CLIENTS) : 1,
  parameter int ARRAY_BITS = ARRAYS > 1 ? $clog2(ARRAYS) : 1
) (
  input  logic clock,
  input  logic reset,
  // A run starts. Its turns, and so its cycles, do not depend on the run before.
  input  logic restarts,
  // After a fault, no further burst begins.
  input  logic halts,
  // From the lowest bit: the first word, the array, the words less one, and whether it wants an answer.
  input  logic [CLIENTS*(WORD_BITS+ARRAY_BITS+8)-1:0] requests,
  input  logic [CLIENTS-1:0] asks,
  output logic [CLIENTS-1:0] grants,
  input  logic [ARRAYS*64-1:0] starts,
  input  logic [ARRAYS*(WORD_BITS+LANE_BITS+1)-1:0] sizes,

  // A request that has begun, for one cycle. It `spills` into one more beat than it has words, and `is_cut` if a
  // page ends after `first_length` + 1 of them.
  output logic begins,
  // In place of that: it lies outside its array.
  output logic strays,
  output logic [CLIENT_BITS-1:0] client,
  output logic [ARRAY_BITS-1:0] array,
  output logic [6:0] length,
  output logic [7:0] first_length,
  output logic [LANE_BITS-1:0] offset,
  output logic spills,
  output logic is_cut,
  output logic answers,
  // The oldest one has ended.
  input  logic ends,
  output logic idle,

  output logic [63:0] addr,
  output logic [7:0] len,
  output logic valid,
  input  logic ready
);
  localparam int REQUEST_BITS = WORD_BITS + ARRAY_BITS + 8;
  localparam int SIZE_BITS = WORD_BITS + LANE_BITS + 1;
  localparam int BEAT_BITS = 64 - LANE_BITS;
  localparam int PAGE_BITS = 12 - LANE_BITS;
  localparam int FLIGHT_BITS = $clog2(IN_FLIGHT);

  logic is_picked, is_sized, is_placed, has_rest, has_strayed;
  logic [FLIGHT_BITS:0] in_flight;
  wire moves = ~is_placed | ~has_rest & (~valid | ready);
  assign idle = in_flight == '0;

  // Round robin: the lowest of the clients after the last one, or else the lowest of all.
  logic [CLIENTS-1:0] later;
  wire [CLIENTS-1:0] candidates = (|(asks & later)) ? asks & later : asks;
  wire [CLIENTS-1:0] chosen = candidates & (~candidates + 1'b1);
  wire may_grant = moves & ~halts & ~in_flight[FLIGHT_BITS];
  wire picks = may_grant & (|asks);
  assign grants = may_grant ? chosen : '0;

  // With a single client or array, the second entry is a copy, so that nothing is chosen.
  wire [REQUEST_BITS-1:0] offers[1<<CLIENT_BITS];
  wire [SIZE_BITS+63:0] places[1<<ARRAY_BITS];
  wire [CLIENT_BITS-1:0] chosen_number;
  genvar each, place;
  generate
    for (each = 0; each < 1 << CLIENT_BITS; each = each + 1) begin : each_client
      assign offers[each] = requests[REQUEST_BITS*(each%CLIENTS)+:REQUEST_BITS];
    end
    for (place = 0; place < CLIENT_BITS; place = place + 1) begin : each_place
      wire [CLIENTS-1:0] has_place;
      for (each = 0; each < CLIENTS; each = each + 1) begin : each_client
        assign has_place[each] = (each >> place) % 2 == 1;
      end
      assign chosen_number[place] = |(chosen & has_place);
    end
    for (each = 0; each < 1 << ARRAY_BITS; each = each + 1) begin : each_array
      assign places[each] = {sizes[SIZE_BITS*(each%ARRAYS)+:SIZE_BITS], starts[64*(each%ARRAYS)+:64]};
    end
  endgenerate

  // The next stage finds the array, and the one after it the address.
  logic [CLIENT_BITS+REQUEST_BITS-1:0] picked, sized;
  logic [63:0] start;
  logic [SIZE_BITS-1:0] size;
  logic [WORD_BITS:0] last_word;
  logic [BEAT_BITS-1:0] beat;
  logic [PAGE_BITS:0] last_in_page;
  logic is_inside;
  wire [6:0] sized_length = sized[WORD_BITS+ARRAY_BITS+:7];
  // The array's bytes from the last word on, less one.
  wire [SIZE_BITS:0] left = {1'b0, size} + ~{1'b0, last_word, {LANE_BITS{1'b0}}};
  wire [LANE_BITS:0] last_lane = {1'b0, left[LANE_BITS-1:0]} + {1'b0, start[LANE_BITS-1:0]};
  wire [BEAT_BITS-1:0] next_beat = start[63:LANE_BITS] + BEAT_BITS'(sized[WORD_BITS-1:0]);
  always_ff @(posedge clock) begin
    if (reset) {is_picked, is_sized, is_placed} <= '0;
    else if (moves) {is_picked, is_sized, is_placed} <= {picks, is_picked, is_sized};
    if (reset | restarts) later <= '0;
    else if (picks) later <= ~(chosen | chosen - 1'b1);
    if (moves) begin
      picked <= {chosen_number, offers[chosen_number]};
      sized <= picked;
      {size, start} <= places[picked[WORD_BITS+:ARRAY_BITS]];
      last_word <= {1'b0, picked[WORD_BITS-1:0]} + (WORD_BITS + 1)'(picked[WORD_BITS+ARRAY_BITS+:7]);
      {client, answers, length, array} <= sized[CLIENT_BITS+REQUEST_BITS-1:WORD_BITS];
      beat <= next_beat;
      last_in_page <= {1'b0, next_beat[PAGE_BITS-1:0]} + (PAGE_BITS + 1)'(sized_length);
      offset <= start[LANE_BITS-1:0];
      is_inside <= ~left[SIZE_BITS];
      // The beat after the array's last byte may not exist.
      spills <= start[LANE_BITS-1:0] != '0 & (left[SIZE_BITS-1:LANE_BITS] != '0 | last_lane[LANE_BITS]);
    end
  end

  // The address channel. The part of a burst that lies in the next page follows as a burst of its own.
  logic [7:0] rest_length;
  logic [BEAT_BITS-1:0] shown;
  wire leaves = is_placed & moves;
  wire drops = leaves & (halts | has_strayed | ~is_inside);
  wire [PAGE_BITS:0] last = last_in_page + (PAGE_BITS + 1)'(spills);
  wire [PAGE_BITS-1:0] room = ~beat[PAGE_BITS-1:0];
  assign {begins, strays, is_cut} = {leaves & ~drops, leaves & ~is_inside, last[PAGE_BITS]};
  assign first_length = is_cut ? 8'(room) : {1'b0, length} + 8'(spills);
  assign addr = {shown, {LANE_BITS{1'b0}}};
  always_ff @(posedge clock) begin
    valid <= ~reset & (begins | has_rest | valid & ~ready);
    has_rest <= ~reset & (begins ? is_cut : has_rest & ~ready);
    has_strayed <= ~reset & (has_strayed | strays);
    if (begins) begin
      {shown, len} <= {beat, first_length};
      rest_length <= 8'(last[PAGE_BITS-1:0]);
    end else if (has_rest & ready) begin
      {shown, len} <= {shown[BEAT_BITS-1:PAGE_BITS] + 1'b1, {PAGE_BITS{1'b0}}, rest_length};
    end
    if (reset) in_flight <= '0;
    else in_flight <= in_flight + (FLIGHT_BITS + 1)'(picks) - (FLIGHT_BITS + 1)'(ends) - (FLIGHT_BITS + 1)'(drops);
  end

  // A page may hold more beats than a burst, or fewer.
  wire unused = &{1'b0, room, sized_length};
endmodule
