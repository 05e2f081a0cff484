// Moves one array between memory and the chip in AXI4 bursts, a piece in each cycle. The array may start
// and end at any byte.
module @NAME@ #(
  parameter int BUS_BYTES = 4,
  // Of the largest piece.
  parameter int PIECE_BYTES = 4,
  // Enough for the largest array's bytes and two more beats, and at least 13.
  parameter int COUNT_BITS = 13
) (
  input  logic clock,
  input  logic reset,
  // With `begins` comes the job. `size` is a piece's bytes: a power of two that divides `bytes`.
  input  logic begins,
  input  logic stores,
  input  logic [63:0] address,
  input  logic [COUNT_BITS-1:0] bytes,
  input  logic [$clog2(BUS_BYTES)+1:0] size,
  output logic ends,
  output logic failed,
  output logic arrives,
  output logic [8*PIECE_BYTES-1:0] arriving,
  // The piece shows from the cycle after `fetches`. Memory keeps its own bytes unless `replaces` is set.
  output logic fetches,
  input  logic [8*PIECE_BYTES-1:0] fetched,
  input  logic replaces,

  output logic awid,
  output logic [63:0] awaddr,
  output logic [7:0] awlen,
  output logic [2:0] awsize,
  output logic [1:0] awburst,
  output logic awlock,
  output logic [3:0] awcache,
  output logic [2:0] awprot,
  output logic [3:0] awqos,
  output logic awvalid,
  input  logic awready,
  output logic [8*BUS_BYTES-1:0] wdata,
  output logic [BUS_BYTES-1:0] wstrb,
  output logic wlast,
  output logic wvalid,
  input  logic wready,
  input  logic bid,
  input  logic [1:0] bresp,
  input  logic bvalid,
  output logic bready,
  output logic arid,
  output logic [63:0] araddr,
  output logic [7:0] arlen,
  output logic [2:0] arsize,
  output logic [1:0] arburst,
  output logic arlock,
  output logic [3:0] arcache,
  output logic [2:0] arprot,
  output logic [3:0] arqos,
  output logic arvalid,
  input  logic arready,
  input  logic rid,
  input  logic [8*BUS_BYTES-1:0] rdata,
  input  logic [1:0] rresp,
  input  logic rlast,
  input  logic rvalid,
  output logic rready
);
  localparam int LANE_BITS = $clog2(BUS_BYTES);
  // A burst has at most 256 beats, and stays within 4 KB. So bursts end at the multiples of the lesser.
  localparam int BURST_BITS = LANE_BITS < 4 ? 8 : 12 - LANE_BITS;
  localparam logic [LANE_BITS+1:0] ONE_BEAT = BUS_BYTES[LANE_BITS+1:0];
  localparam logic [LANE_BITS+1:0] TWO_BEATS = ONE_BEAT << 1;

  logic storing, busy;
  logic [LANE_BITS+1:0] step;
  always_ff @(posedge clock) if (begins) {storing, step} <= {stores, size};

  // Addresses. They run ahead of the data as far as memory allows. Counts of beats are one short, as in AXI.
  logic asking;
  logic [63-LANE_BITS:0] beat;
  logic [COUNT_BITS-1:0] unasked, unanswered;
  wire [COUNT_BITS-1:0] room = {{(COUNT_BITS - BURST_BITS) {1'b0}}, ~beat[BURST_BITS-1:0]};
  wire [COUNT_BITS-1:0] offset = {{(COUNT_BITS - LANE_BITS) {1'b0}}, address[LANE_BITS-1:0]};
  wire is_last_burst = unasked <= room;
  wire asks = asking & (storing ? awready : arready);
  assign {awvalid, arvalid} = {asking & storing, asking & ~storing};
  assign araddr = {beat, {LANE_BITS{1'b0}}};
  assign arlen = is_last_burst ? unasked[7:0] : room[7:0];
  // Whole beats at rising addresses, of normal memory that may be buffered.
  assign {arid, arsize, arburst, arlock, arcache} = {1'b0, LANE_BITS[2:0], 2'b01, 1'b0, 4'b0011};
  assign {arprot, arqos} = '0;
  assign {awid, awaddr, awlen, awsize, awburst} = {arid, araddr, arlen, arsize, arburst};
  assign {awlock, awcache, awprot, awqos} = {arlock, arcache, arprot, arqos};
  assign bready = 1'b1;
  always_ff @(posedge clock) begin
    asking <= ~reset & (begins | asking & ~(asks & is_last_burst));
    if (begins) begin
      beat <= address[63:LANE_BITS];
      unasked <= (offset + bytes - 1'b1) >> LANE_BITS;
    end else if (asks) begin
      beat <= {beat[63-LANE_BITS:BURST_BITS] + 1'b1, {BURST_BITS{1'b0}}};
      unasked <= unasked + ~room;
    end
    if (begins) unanswered <= '0;
    else if (asks != bvalid) unanswered <= unanswered + {{(COUNT_BITS - 1) {bvalid}}, 1'b1};
  end

  // The pieces that are yet to arrive or to be fetched.
  logic flowing;
  logic [COUNT_BITS-1:0] bytes_left;
  wire [COUNT_BITS-1:0] bytes_after = bytes_left - {{(COUNT_BITS - LANE_BITS - 2) {1'b0}}, step};
  wire is_last_piece = bytes_left == {{(COUNT_BITS - LANE_BITS - 2) {1'b0}}, step};
  logic takes;
  always_ff @(posedge clock) begin
    flowing <= ~reset & (begins | flowing & ~((takes | fetches) & is_last_piece));
    if (begins) bytes_left <= bytes;
    else if (takes | fetches) bytes_left <= bytes_after;
  end

  // Loading. A beat waits on the bus until every piece that ends in it is taken.
  logic [8*BUS_BYTES-1:0] previous;
  logic [LANE_BITS:0] place;
  wire [16*BUS_BYTES-1:0] window = {rdata, previous} >> {place, 3'b000};
  wire [LANE_BITS+1:0] after_place = {1'b0, place} + step;
  wire is_whole = after_place <= TWO_BEATS;
  wire loading = flowing & ~storing;
  wire [LANE_BITS+1:0] next_place = (is_whole ? after_place : {1'b0, place}) - (rready ? ONE_BEAT : '0);
  assign takes = loading & rvalid & is_whole;
  assign rready = loading & (after_place + step > TWO_BEATS | is_last_piece);
  always_ff @(posedge clock) begin
    arrives <= ~reset & takes;
    arriving <= window[8*PIECE_BYTES-1:0];
    if (rvalid & rready) previous <= rdata;
    if (begins) place <= {1'b1, address[LANE_BITS-1:0]};
    else if (loading & rvalid) place <= next_place[LANE_BITS:0];
  end

  // Storing. A piece is fetched, held, and then joins a beat. What does not fit there starts the next.
  logic is_fetched, is_held, fetched_last, held_last, held_replaces, spills;
  logic [8*BUS_BYTES-1:0] held, gathered;
  logic [BUS_BYTES-1:0] gathered_lanes;
  logic [LANE_BITS-1:0] lane;
  logic [BURST_BITS-1:0] sent;
  wire moves = ~wvalid | wready;
  wire [LANE_BITS+1:0] after_lane = {2'b00, lane} + step;
  wire [16*BUS_BYTES-1:0] turned = {held, held} << {lane, 3'b000};
  wire [2*BUS_BYTES-1:0] lanes = held_replaces ? ~({(2 * BUS_BYTES) {1'b1}} << step) << lane : '0;
  wire sends = spills | held_last | is_held & after_lane >= ONE_BEAT;
  assign fetches = flowing & storing & moves;
  always_ff @(posedge clock) begin
    if (reset) begin
      {is_fetched, is_held, fetched_last, held_last, held_replaces, spills, wvalid} <= '0;
    end else if (moves) begin
      {is_fetched, fetched_last} <= {fetches, fetches & is_last_piece};
      {is_held, held_last, held_replaces} <= {is_fetched, fetched_last, is_fetched & replaces};
      spills <= held_last & after_lane > ONE_BEAT;
      wvalid <= sends;
    end
    if (begins) begin
      {sent, lane} <= address[BURST_BITS+LANE_BITS-1:0];
      gathered_lanes <= '0;
    end else if (moves) begin
      held <= {(BUS_BYTES / PIECE_BYTES) {fetched}};
      if (is_held) lane <= after_lane[LANE_BITS-1:0];
      if (sends) sent <= sent + 1'b1;
      gathered_lanes <= sends ? lanes[2*BUS_BYTES-1:BUS_BYTES] : gathered_lanes | lanes[BUS_BYTES-1:0];
      wstrb <= gathered_lanes | lanes[BUS_BYTES-1:0];
      wlast <= (&sent) | spills | held_last & after_lane <= ONE_BEAT;
    end
  end
  genvar each;
  generate
    for (each = 0; each < BUS_BYTES; each = each + 1) begin : beat_bytes
      wire [7:0] own = turned[8*(BUS_BYTES+each)+:8];
      always_ff @(posedge clock)
        if (moves) begin
          if (lanes[each] | lanes[BUS_BYTES+each]) gathered[8*each+:8] <= own;
          wdata[8*each+:8] <= lanes[each] ? own : gathered_lanes[each] ? gathered[8*each+:8] : '0;
        end
    end
  endgenerate

  // AXI cannot cut a burst short, so a job runs to its end after an error too.
  assign ends = busy & ~flowing & ~asking & (~storing | unanswered == '0);
  always_ff @(posedge clock) begin
    busy <= ~reset & (begins | busy & ~ends);
    failed <= ~reset & ~begins & (failed | rvalid & rresp[1] | bvalid & bresp[1]);
  end

  wire unused = &{1'b0, bid, bresp[0], rid, rresp[0], rlast, next_place[LANE_BITS+1],
      window[16*BUS_BYTES-1:8*PIECE_BYTES], turned[8*BUS_BYTES-1:0]};
endmodule
