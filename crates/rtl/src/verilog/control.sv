// The registers behind AXI4-Lite, and the phases of a run.
module @NAME@ #(
  parameter int ADDRESS_BITS = 12,
  // The words from offset 0x10 on.
  parameter int WORDS = 1,
  parameter int PHASES = 1
) (
  input  logic clock,
  input  logic reset,
  input  logic [ADDRESS_BITS-1:0] awaddr,
  input  logic awvalid,
  output logic awready,
  input  logic [31:0] wdata,
  input  logic [3:0] wstrb,
  input  logic wvalid,
  output logic wready,
  output logic [1:0] bresp,
  output logic bvalid,
  input  logic bready,
  input  logic [ADDRESS_BITS-1:0] araddr,
  input  logic arvalid,
  output logic arready,
  output logic [31:0] rdata,
  output logic [1:0] rresp,
  output logic rvalid,
  input  logic rready,
  output logic interrupt,
  // What the host wrote, and what it reads.
  output logic [32*WORDS-1:0] written,
  input  logic [32*WORDS-1:0] shown,
  // The cycle before the first phase, the phase's own bit, and its first and last cycle.
  output logic launches,
  output logic [PHASES-1:0] phase,
  output logic enters,
  input  logic leaves,
  // With `leaves`, it ends the run.
  input  logic failed
);
  logic ap_start, ap_done, auto_restart, interrupts_on;
  logic [1:0] enabled, raised;
  wire ap_idle = phase == '0;
  wire finishes = leaves & (failed | phase[PHASES-1]);
  assign launches = ap_start & ap_idle;
  assign interrupt = interrupts_on & (|raised);

  always_ff @(posedge clock) begin
    enters <= ~reset & (launches | leaves & ~finishes);
    if (reset | finishes) phase <= '0;
    else if (launches) phase <= 1;
    else if (leaves) phase <= phase << 1;
  end

  // A write is taken once both its halves are there. No output follows an input within a cycle.
  wire [ADDRESS_BITS-3:0] target = awaddr[ADDRESS_BITS-1:2];
  wire writes_low = awready & wstrb[0];
  assign wready = awready;
  assign bresp = 2'b00;
  always_ff @(posedge clock) begin
    awready <= ~reset & awvalid & wvalid & ~awready & ~bvalid;
    bvalid <= ~reset & (awready | bvalid & ~bready);
  end

  genvar word, lane;
  generate
    for (word = 0; word < WORDS; word = word + 1) begin : each_word
      localparam int TARGET = 4 + word;
      for (lane = 0; lane < 4; lane = lane + 1) begin : each_lane
        always_ff @(posedge clock)
          if (reset) written[32*word+8*lane+:8] <= '0;
          else if (awready & wstrb[lane] & target == TARGET[ADDRESS_BITS-3:0])
            written[32*word+8*lane+:8] <= wdata[8*lane+:8];
      end
    end
  endgenerate

  localparam int LAST = 3 + WORDS;
  wire [ADDRESS_BITS-3:0] source = araddr[ADDRESS_BITS-1:2];
  wire reads = arvalid & arready;
  // A run is ready for the next arguments when it is done.
  wire [31:0] state = {22'd0, interrupt, 1'b0, auto_restart, 3'd0, ap_done, ap_idle, ap_done, ap_start};
  wire [32*LAST+31:0] words = {shown, 30'd0, raised, 30'd0, enabled, 31'd0, interrupts_on, state};
  assign arready = ~rvalid;
  assign rresp = 2'b00;
  always_ff @(posedge clock) begin
    rvalid <= ~reset & (reads | rvalid & ~rready);
    if (reads) rdata <= source <= LAST[ADDRESS_BITS-3:0] ? words[32*source+:32] : '0;
  end

  always_ff @(posedge clock)
    if (reset) begin
      {ap_start, ap_done, auto_restart, interrupts_on, enabled, raised} <= '0;
    end else begin
      ap_start <= writes_low & target == 0 & wdata[0] | (finishes ? auto_restart : ap_start);
      ap_done <= finishes | ap_done & ~(reads & source == 0);
      if (writes_low & target == 0) auto_restart <= wdata[7];
      if (writes_low & target == 1) interrupts_on <= wdata[0];
      if (writes_low & target == 2) enabled <= wdata[1:0];
      raised <= (finishes ? enabled : 2'b00) | raised ^ (writes_low & target == 3 ? wdata[1:0] : 2'b00);
    end

  wire unused = &{1'b0, awaddr[1:0], araddr[1:0]};
endmodule
