// The design bump with AXI4-Lite control. Its registers:
//   0x000  control
//   0x004  global interrupt enable
//   0x008  interrupt enable
//   0x00c  interrupt status
//   0x010  address, 64 bits: A
//   0x01c  input, 8 bits: step
//   0x024  status, 32 bits: status
module bump_axi (
  input  logic ap_clk,
  input  logic ap_rst_n,
  output logic m_axi_gmem_awid,
  output logic [63:0] m_axi_gmem_awaddr,
  output logic [7:0] m_axi_gmem_awlen,
  output logic [2:0] m_axi_gmem_awsize,
  output logic [1:0] m_axi_gmem_awburst,
  output logic m_axi_gmem_awlock,
  output logic [3:0] m_axi_gmem_awcache,
  output logic [2:0] m_axi_gmem_awprot,
  output logic [3:0] m_axi_gmem_awqos,
  output logic m_axi_gmem_awvalid,
  input  logic m_axi_gmem_awready,
  output logic [31:0] m_axi_gmem_wdata,
  output logic [3:0] m_axi_gmem_wstrb,
  output logic m_axi_gmem_wlast,
  output logic m_axi_gmem_wvalid,
  input  logic m_axi_gmem_wready,
  input  logic m_axi_gmem_bid,
  input  logic [1:0] m_axi_gmem_bresp,
  input  logic m_axi_gmem_bvalid,
  output logic m_axi_gmem_bready,
  output logic m_axi_gmem_arid,
  output logic [63:0] m_axi_gmem_araddr,
  output logic [7:0] m_axi_gmem_arlen,
  output logic [2:0] m_axi_gmem_arsize,
  output logic [1:0] m_axi_gmem_arburst,
  output logic m_axi_gmem_arlock,
  output logic [3:0] m_axi_gmem_arcache,
  output logic [2:0] m_axi_gmem_arprot,
  output logic [3:0] m_axi_gmem_arqos,
  output logic m_axi_gmem_arvalid,
  input  logic m_axi_gmem_arready,
  input  logic m_axi_gmem_rid,
  input  logic [31:0] m_axi_gmem_rdata,
  input  logic [1:0] m_axi_gmem_rresp,
  input  logic m_axi_gmem_rlast,
  input  logic m_axi_gmem_rvalid,
  output logic m_axi_gmem_rready,
  input  logic [11:0] s_axi_control_awaddr,
  input  logic s_axi_control_awvalid,
  output logic s_axi_control_awready,
  input  logic [31:0] s_axi_control_wdata,
  input  logic [3:0] s_axi_control_wstrb,
  input  logic s_axi_control_wvalid,
  output logic s_axi_control_wready,
  output logic [1:0] s_axi_control_bresp,
  output logic s_axi_control_bvalid,
  input  logic s_axi_control_bready,
  input  logic [11:0] s_axi_control_araddr,
  input  logic s_axi_control_arvalid,
  output logic s_axi_control_arready,
  output logic [31:0] s_axi_control_rdata,
  output logic [1:0] s_axi_control_rresp,
  output logic s_axi_control_rvalid,
  input  logic s_axi_control_rready,
  output logic /* verilator lint_off SYMRSVDWORD */ interrupt /* verilator lint_on SYMRSVDWORD */
);
  logic reset;
  assign reset = ~ap_rst_n;
  logic done;

  // Registers. A run keeps what the host had written at its start.
  logic launches;
  logic enters;
  logic leaves;
  logic failed;
  logic [1:0] phase;
  logic [191:0] written;
  logic [31:0] status;
  logic [63:0] held_A;
  logic [7:0] held_step;
  wire [191:0] shown = {status, {56'd0, written[103:96]}, {32'd0, written[63:0]}};
  bump_axi_control #(.ADDRESS_BITS(12), .WORDS(6), .PHASES(2)) control_instance (
    .awaddr(s_axi_control_awaddr),
    .awvalid(s_axi_control_awvalid),
    .awready(s_axi_control_awready),
    .wdata(s_axi_control_wdata),
    .wstrb(s_axi_control_wstrb),
    .wvalid(s_axi_control_wvalid),
    .wready(s_axi_control_wready),
    .bresp(s_axi_control_bresp),
    .bvalid(s_axi_control_bvalid),
    .bready(s_axi_control_bready),
    .araddr(s_axi_control_araddr),
    .arvalid(s_axi_control_arvalid),
    .arready(s_axi_control_arready),
    .rdata(s_axi_control_rdata),
    .rresp(s_axi_control_rresp),
    .rvalid(s_axi_control_rvalid),
    .rready(s_axi_control_rready),
    .clock(ap_clk),
    .reset(reset),
    .interrupt(interrupt),
    .written(written),
    .shown(shown),
    .launches(launches),
    .phase(phase),
    .enters(enters),
    .leaves(leaves),
    .failed(failed)
  );
  always_ff @(posedge ap_clk) begin
    if (launches) begin
      held_A <= written[63:0];
      held_step <= written[103:96];
    end
  end

  // The arrays in memory
  wire [9:0] A_bytes = 10'd4;
  logic checks;
  wire [9:0] unused_sizes = A_bytes;
  wire [31:0] overlap = 32'd0;
  always_ff @(posedge ap_clk) begin
    checks <= ~reset & enters & phase[0];
  end

  // Failures
  logic [31:0] core_memory_status;
  logic core_memory_quiet;
  logic aborts;
  assign leaves = checks | done | aborts;
  assign failed = checks & |overlap | aborts;
  always_ff @(posedge ap_clk) begin
    aborts <= ~reset & ~aborts & |core_memory_status & core_memory_quiet;
    if (reset | launches) status <= 32'd0;
    else if (checks) status <= overlap;
    else if (aborts) status <= core_memory_status;
  end

  // The design
  bump core_instance (
    .clock(ap_clk),
    .done(done),
    .m_axi_gmem_awid(m_axi_gmem_awid),
    .m_axi_gmem_awaddr(m_axi_gmem_awaddr),
    .m_axi_gmem_awlen(m_axi_gmem_awlen),
    .m_axi_gmem_awsize(m_axi_gmem_awsize),
    .m_axi_gmem_awburst(m_axi_gmem_awburst),
    .m_axi_gmem_awlock(m_axi_gmem_awlock),
    .m_axi_gmem_awcache(m_axi_gmem_awcache),
    .m_axi_gmem_awprot(m_axi_gmem_awprot),
    .m_axi_gmem_awqos(m_axi_gmem_awqos),
    .m_axi_gmem_awvalid(m_axi_gmem_awvalid),
    .m_axi_gmem_awready(m_axi_gmem_awready),
    .m_axi_gmem_wdata(m_axi_gmem_wdata),
    .m_axi_gmem_wstrb(m_axi_gmem_wstrb),
    .m_axi_gmem_wlast(m_axi_gmem_wlast),
    .m_axi_gmem_wvalid(m_axi_gmem_wvalid),
    .m_axi_gmem_wready(m_axi_gmem_wready),
    .m_axi_gmem_bid(m_axi_gmem_bid),
    .m_axi_gmem_bresp(m_axi_gmem_bresp),
    .m_axi_gmem_bvalid(m_axi_gmem_bvalid),
    .m_axi_gmem_bready(m_axi_gmem_bready),
    .m_axi_gmem_arid(m_axi_gmem_arid),
    .m_axi_gmem_araddr(m_axi_gmem_araddr),
    .m_axi_gmem_arlen(m_axi_gmem_arlen),
    .m_axi_gmem_arsize(m_axi_gmem_arsize),
    .m_axi_gmem_arburst(m_axi_gmem_arburst),
    .m_axi_gmem_arlock(m_axi_gmem_arlock),
    .m_axi_gmem_arcache(m_axi_gmem_arcache),
    .m_axi_gmem_arprot(m_axi_gmem_arprot),
    .m_axi_gmem_arqos(m_axi_gmem_arqos),
    .m_axi_gmem_arvalid(m_axi_gmem_arvalid),
    .m_axi_gmem_arready(m_axi_gmem_arready),
    .m_axi_gmem_rid(m_axi_gmem_rid),
    .m_axi_gmem_rdata(m_axi_gmem_rdata),
    .m_axi_gmem_rresp(m_axi_gmem_rresp),
    .m_axi_gmem_rlast(m_axi_gmem_rlast),
    .m_axi_gmem_rvalid(m_axi_gmem_rvalid),
    .m_axi_gmem_rready(m_axi_gmem_rready),
    .step_value(held_step),
    .start(enters & phase[1]),
    .A_address(held_A),
    .memory_status(core_memory_status),
    .memory_quiet(core_memory_quiet),
    .reset(reset | aborts)
  );

  // Bits that nothing needs
  wire unused = &{1'b0, written[95:64], written[191:104], unused_sizes};
endmodule

// The function bump.
module bump (
  input  logic clock,
  input  logic reset,
  input  logic start,
  output logic done,
  input  logic [7:0] step_value,
  output logic [31:0] memory_status,
  output logic memory_quiet,
  output logic m_axi_gmem_awid,
  output logic [63:0] m_axi_gmem_awaddr,
  output logic [7:0] m_axi_gmem_awlen,
  output logic [2:0] m_axi_gmem_awsize,
  output logic [1:0] m_axi_gmem_awburst,
  output logic m_axi_gmem_awlock,
  output logic [3:0] m_axi_gmem_awcache,
  output logic [2:0] m_axi_gmem_awprot,
  output logic [3:0] m_axi_gmem_awqos,
  output logic m_axi_gmem_awvalid,
  input  logic m_axi_gmem_awready,
  output logic [31:0] m_axi_gmem_wdata,
  output logic [3:0] m_axi_gmem_wstrb,
  output logic m_axi_gmem_wlast,
  output logic m_axi_gmem_wvalid,
  input  logic m_axi_gmem_wready,
  input  logic m_axi_gmem_bid,
  input  logic [1:0] m_axi_gmem_bresp,
  input  logic m_axi_gmem_bvalid,
  output logic m_axi_gmem_bready,
  output logic m_axi_gmem_arid,
  output logic [63:0] m_axi_gmem_araddr,
  output logic [7:0] m_axi_gmem_arlen,
  output logic [2:0] m_axi_gmem_arsize,
  output logic [1:0] m_axi_gmem_arburst,
  output logic m_axi_gmem_arlock,
  output logic [3:0] m_axi_gmem_arcache,
  output logic [2:0] m_axi_gmem_arprot,
  output logic [3:0] m_axi_gmem_arqos,
  output logic m_axi_gmem_arvalid,
  input  logic m_axi_gmem_arready,
  input  logic m_axi_gmem_rid,
  input  logic [31:0] m_axi_gmem_rdata,
  input  logic [1:0] m_axi_gmem_rresp,
  input  logic m_axi_gmem_rlast,
  input  logic m_axi_gmem_rvalid,
  output logic m_axi_gmem_rready,
  input  logic [63:0] A_address
);
  logic A_requests_put_valid;
  logic A_requests_put_ready;
  logic [16:0] A_requests_put_data;
  logic A_requests_get_ready;
  logic A_requests_get_valid;
  logic [16:0] A_requests_get_data;
  logic A_beats_put_valid;
  logic A_beats_put_ready;
  logic [31:0] A_beats_put_data;
  logic A_beats_get_ready;
  logic A_beats_get_valid;
  logic [31:0] A_beats_get_data;
  logic A_claims_put_valid;
  logic A_claims_put_ready;
  logic A_claims_put_data;
  logic A_claims_get_ready;
  logic A_claims_get_valid;
  logic A_claims_get_data;
  logic A_runs_put_valid;
  logic A_runs_put_ready;
  logic [15:0] A_runs_put_data;
  logic A_runs_get_ready;
  logic A_runs_get_valid;
  logic [15:0] A_runs_get_data;
  logic A_write_requests_put_valid;
  logic A_write_requests_put_ready;
  logic [16:0] A_write_requests_put_data;
  logic A_write_requests_get_ready;
  logic A_write_requests_get_valid;
  logic [16:0] A_write_requests_get_data;
  logic A_write_beats_put_valid;
  logic A_write_beats_put_ready;
  logic [35:0] A_write_beats_put_data;
  logic A_write_beats_get_ready;
  logic A_write_beats_get_valid;
  logic [35:0] A_write_beats_get_data;
  logic A_write_answers_put_valid;
  logic A_write_answers_put_ready;
  logic A_write_answers_put_data;
  logic A_write_answers_get_ready;
  logic A_write_answers_get_valid;
  logic A_write_answers_get_data;
  logic A_write_stores_put_valid;
  logic A_write_stores_put_ready;
  logic [20:0] A_write_stores_put_data;
  logic A_write_stores_get_ready;
  logic A_write_stores_get_valid;
  logic [20:0] A_write_stores_get_data;
  logic scopes_put_valid;
  logic scopes_put_ready;
  logic scopes_put_data;
  logic scopes_get_ready;
  logic scopes_get_valid;
  logic scopes_get_data;

  // step0: straight code
  // At axi.mlir:3: func.func @bump(%arg0: memref<4xi8>, %arg1: i8) attributes
  logic step0_enter;
  logic step0_valid;
  logic step0_advance;

  // The control of step0
  // At axi.mlir:3: func.func @bump(%arg0: memref<4xi8>, %arg1: i8) attributes
  assign step0_advance = step0_valid;
  wire step0_finish = step0_advance;
  always_ff @(posedge clock) begin
    step0_valid <= reset ? 1'b0 : step0_enter;
  end

  // step1: kernels, all at once
  // At axi.mlir:3: func.func @bump(%arg0: memref<4xi8>, %arg1: i8) attributes
  logic step1_enter;
  logic step1_valid;
  logic step1_advance;

  // The control of step1
  // At axi.mlir:3: func.func @bump(%arg0: memref<4xi8>, %arg1: i8) attributes
  logic bump_kernel_done;
  bump_bump_kernel bump_kernel_instance (
    .clock(clock),
    .reset(reset),
    .start(step1_enter),
    .done(bump_kernel_done),
    .step_value(step_value),
    .scopes_put_valid(scopes_put_valid),
    .scopes_put_ready(scopes_put_ready),
    .scopes_put_data(scopes_put_data),
    .A_beats_get_ready(A_beats_get_ready),
    .A_beats_get_valid(A_beats_get_valid),
    .A_beats_get_data(A_beats_get_data),
    .A_claims_get_ready(A_claims_get_ready),
    .A_claims_get_valid(A_claims_get_valid),
    .A_claims_get_data(A_claims_get_data),
    .A_write_stores_put_valid(A_write_stores_put_valid),
    .A_write_stores_put_ready(A_write_stores_put_ready),
    .A_write_stores_put_data(A_write_stores_put_data),
    .A_write_answers_get_ready(A_write_answers_get_ready),
    .A_write_answers_get_valid(A_write_answers_get_valid),
    .A_write_answers_get_data(A_write_answers_get_data)
  );
  logic bump_kernel_finished;
  logic bump_A_bursts_done;
  bump_bump_A_bursts bump_A_bursts_instance (
    .clock(clock),
    .reset(reset),
    .start(step1_enter),
    .done(bump_A_bursts_done),
    .A_runs_get_ready(A_runs_get_ready),
    .A_runs_get_valid(A_runs_get_valid),
    .A_runs_get_data(A_runs_get_data),
    .A_claims_put_valid(A_claims_put_valid),
    .A_claims_put_ready(A_claims_put_ready),
    .A_claims_put_data(A_claims_put_data),
    .A_requests_put_valid(A_requests_put_valid),
    .A_requests_put_ready(A_requests_put_ready),
    .A_requests_put_data(A_requests_put_data)
  );
  logic bump_A_bursts_finished;
  logic bump_A_write_bursts_done;
  bump_bump_A_write_bursts bump_A_write_bursts_instance (
    .clock(clock),
    .reset(reset),
    .start(step1_enter),
    .done(bump_A_write_bursts_done),
    .A_write_stores_get_ready(A_write_stores_get_ready),
    .A_write_stores_get_valid(A_write_stores_get_valid),
    .A_write_stores_get_data(A_write_stores_get_data),
    .A_write_beats_put_valid(A_write_beats_put_valid),
    .A_write_beats_put_ready(A_write_beats_put_ready),
    .A_write_beats_put_data(A_write_beats_put_data),
    .A_write_requests_put_valid(A_write_requests_put_valid),
    .A_write_requests_put_ready(A_write_requests_put_ready),
    .A_write_requests_put_data(A_write_requests_put_data)
  );
  logic bump_A_write_bursts_finished;
  logic bump_addresses_done;
  bump_bump_addresses bump_addresses_instance (
    .clock(clock),
    .reset(reset),
    .start(step1_enter),
    .done(bump_addresses_done),
    .scopes_get_ready(scopes_get_ready),
    .scopes_get_valid(scopes_get_valid),
    .scopes_get_data(scopes_get_data),
    .A_runs_put_valid(A_runs_put_valid),
    .A_runs_put_ready(A_runs_put_ready),
    .A_runs_put_data(A_runs_put_data)
  );
  logic bump_addresses_finished;
  wire step1_all_finished = (bump_kernel_finished | bump_kernel_done) & (bump_A_bursts_finished |
      bump_A_bursts_done) & (bump_A_write_bursts_finished | bump_A_write_bursts_done) & (bump_addresses_finished |
      bump_addresses_done);
  assign step1_advance = step1_valid & step1_all_finished;
  wire step1_finish = step1_advance;
  always_ff @(posedge clock) begin
    bump_kernel_finished <= ~step1_enter & (bump_kernel_finished | bump_kernel_done);
    bump_A_bursts_finished <= ~step1_enter & (bump_A_bursts_finished | bump_A_bursts_done);
    bump_A_write_bursts_finished <= ~step1_enter & (bump_A_write_bursts_finished | bump_A_write_bursts_done);
    bump_addresses_finished <= ~step1_enter & (bump_addresses_finished | bump_addresses_done);
    step1_valid <= reset ? 1'b0 : step1_enter | step1_valid & ~step1_advance;
  end

  // From step to step
  assign step0_enter = start;
  assign step1_enter = step0_finish;
  always_ff @(posedge clock) begin
    done <= ~reset & step1_finish;
  end

  // Memories and variables

  // Streams
  // At axi.mlir:3: func.func @bump(%arg0: memref<4xi8>, %arg1: i8) attributes
  bump_queue #(.WIDTH(17), .DEPTH(2)) A_requests_instance (
    .clock(clock),
    .clear(reset | start),
    .put_valid(A_requests_put_valid),
    .put_ready(A_requests_put_ready),
    .put_data(A_requests_put_data),
    .get_ready(A_requests_get_ready),
    .get_valid(A_requests_get_valid),
    .get_data(A_requests_get_data)
  );
  bump_queue #(.WIDTH(32), .DEPTH(32)) A_beats_instance (
    .clock(clock),
    .clear(reset | start),
    .put_valid(A_beats_put_valid),
    .put_ready(A_beats_put_ready),
    .put_data(A_beats_put_data),
    .get_ready(A_beats_get_ready),
    .get_valid(A_beats_get_valid),
    .get_data(A_beats_get_data)
  );
  bump_queue #(.WIDTH(1), .DEPTH(32)) A_claims_instance (
    .clock(clock),
    .clear(reset | start),
    .put_valid(A_claims_put_valid),
    .put_ready(A_claims_put_ready),
    .put_data(A_claims_put_data),
    .get_ready(A_claims_get_ready),
    .get_valid(A_claims_get_valid),
    .get_data(A_claims_get_data)
  );
  bump_queue #(.WIDTH(16), .DEPTH(4)) A_runs_instance (
    .clock(clock),
    .clear(reset | start),
    .put_valid(A_runs_put_valid),
    .put_ready(A_runs_put_ready),
    .put_data(A_runs_put_data),
    .get_ready(A_runs_get_ready),
    .get_valid(A_runs_get_valid),
    .get_data(A_runs_get_data)
  );
  bump_queue #(.WIDTH(17), .DEPTH(2)) A_write_requests_instance (
    .clock(clock),
    .clear(reset | start),
    .put_valid(A_write_requests_put_valid),
    .put_ready(A_write_requests_put_ready),
    .put_data(A_write_requests_put_data),
    .get_ready(A_write_requests_get_ready),
    .get_valid(A_write_requests_get_valid),
    .get_data(A_write_requests_get_data)
  );
  bump_queue #(.WIDTH(36), .DEPTH(16)) A_write_beats_instance (
    .clock(clock),
    .clear(reset | start),
    .put_valid(A_write_beats_put_valid),
    .put_ready(A_write_beats_put_ready),
    .put_data(A_write_beats_put_data),
    .get_ready(A_write_beats_get_ready),
    .get_valid(A_write_beats_get_valid),
    .get_data(A_write_beats_get_data)
  );
  bump_queue #(.WIDTH(1), .DEPTH(2)) A_write_answers_instance (
    .clock(clock),
    .clear(reset | start),
    .put_valid(A_write_answers_put_valid),
    .put_ready(A_write_answers_put_ready),
    .put_data(A_write_answers_put_data),
    .get_ready(A_write_answers_get_ready),
    .get_valid(A_write_answers_get_valid),
    .get_data(A_write_answers_get_data)
  );
  bump_queue #(.WIDTH(21), .DEPTH(4)) A_write_stores_instance (
    .clock(clock),
    .clear(reset | start),
    .put_valid(A_write_stores_put_valid),
    .put_ready(A_write_stores_put_ready),
    .put_data(A_write_stores_put_data),
    .get_ready(A_write_stores_get_ready),
    .get_valid(A_write_stores_get_valid),
    .get_data(A_write_stores_get_data)
  );
  bump_queue #(.WIDTH(1), .DEPTH(1)) scopes_instance (
    .clock(clock),
    .clear(reset | start),
    .put_valid(scopes_put_valid),
    .put_ready(scopes_put_ready),
    .put_data(scopes_put_data),
    .get_ready(scopes_get_ready),
    .get_valid(scopes_get_valid),
    .get_data(scopes_get_data)
  );

  // The ports to memory
  logic memory_halts;
  logic [31:0] port_gmem_failure;
  logic port_gmem_quiet;
  bump_port_gmem port_gmem_instance (
    .clock_1(clock),
    .reset_1(reset),
    .restarts(start),
    .halts(memory_halts),
    .failure(port_gmem_failure),
    .quiet(port_gmem_quiet),
    .awid(m_axi_gmem_awid),
    .awaddr(m_axi_gmem_awaddr),
    .awlen(m_axi_gmem_awlen),
    .awsize(m_axi_gmem_awsize),
    .awburst(m_axi_gmem_awburst),
    .awlock(m_axi_gmem_awlock),
    .awcache(m_axi_gmem_awcache),
    .awprot(m_axi_gmem_awprot),
    .awqos(m_axi_gmem_awqos),
    .awvalid(m_axi_gmem_awvalid),
    .awready(m_axi_gmem_awready),
    .wdata(m_axi_gmem_wdata),
    .wstrb(m_axi_gmem_wstrb),
    .wlast(m_axi_gmem_wlast),
    .wvalid(m_axi_gmem_wvalid),
    .wready(m_axi_gmem_wready),
    .bid(m_axi_gmem_bid),
    .bresp(m_axi_gmem_bresp),
    .bvalid(m_axi_gmem_bvalid),
    .bready(m_axi_gmem_bready),
    .arid(m_axi_gmem_arid),
    .araddr(m_axi_gmem_araddr),
    .arlen(m_axi_gmem_arlen),
    .arsize(m_axi_gmem_arsize),
    .arburst(m_axi_gmem_arburst),
    .arlock(m_axi_gmem_arlock),
    .arcache(m_axi_gmem_arcache),
    .arprot(m_axi_gmem_arprot),
    .arqos(m_axi_gmem_arqos),
    .arvalid(m_axi_gmem_arvalid),
    .arready(m_axi_gmem_arready),
    .rid(m_axi_gmem_rid),
    .rdata(m_axi_gmem_rdata),
    .rresp(m_axi_gmem_rresp),
    .rlast(m_axi_gmem_rlast),
    .rvalid(m_axi_gmem_rvalid),
    .rready(m_axi_gmem_rready),
    .array0_address(A_address),
    .array0_bytes(10'd4),
    .requests_0_ready(A_requests_get_ready),
    .requests_0_valid(A_requests_get_valid),
    .requests_0_data(A_requests_get_data),
    .read_0_valid(A_beats_put_valid),
    .read_0_ready(A_beats_put_ready),
    .read_0_data(A_beats_put_data),
    .requests_1_ready(A_write_requests_get_ready),
    .requests_1_valid(A_write_requests_get_valid),
    .requests_1_data(A_write_requests_get_data),
    .written_1_ready(A_write_beats_get_ready),
    .written_1_valid(A_write_beats_get_valid),
    .written_1_data(A_write_beats_get_data),
    .answers_1_valid(A_write_answers_put_valid),
    .answers_1_ready(A_write_answers_put_ready),
    .answers_1_data(A_write_answers_put_data)
  );
  wire [31:0] memory_failure = |port_gmem_failure ? port_gmem_failure : 32'd0;
  assign memory_quiet = port_gmem_quiet;
  always_ff @(posedge clock) begin
    if (reset) memory_status <= 32'd0;
    else if (~memory_halts) memory_status <= memory_failure;
    if (reset) memory_halts <= 1'b0;
    else if (~memory_halts) memory_halts <= |memory_failure;
  end
endmodule

// The function bump_kernel.
module bump_bump_kernel (
  input  logic clock,
  input  logic reset,
  input  logic start,
  output logic done,
  input  logic [7:0] step_value,
  output logic scopes_put_valid,
  input  logic scopes_put_ready,
  output logic scopes_put_data,
  output logic A_beats_get_ready,
  input  logic A_beats_get_valid,
  input  logic [31:0] A_beats_get_data,
  output logic A_claims_get_ready,
  input  logic A_claims_get_valid,
  input  logic A_claims_get_data,
  output logic A_write_stores_put_valid,
  input  logic A_write_stores_put_ready,
  output logic [20:0] A_write_stores_put_data,
  output logic A_write_answers_get_ready,
  input  logic A_write_answers_get_valid,
  input  logic A_write_answers_get_data
);
  logic is_dirty;
  logic [31:0] A_word;
  logic [7:0] A_word_number;
  logic [1:0] n;

  // step0: straight code
  // At axi.mlir:7: affine.store %1, %arg0[%arg2]
  logic step0_enter;
  logic step0_valid;
  logic step0_advance;
  // At axi.mlir:4: affine.for %arg2 = 0 to 4
  logic scopes_put_turn;
  wire scopes_put_tries = scopes_put_turn;

  // The control of step0
  // At axi.mlir:7: affine.store %1, %arg0[%arg2]
  assign scopes_put_turn = step0_valid;
  wire step0_moves0 = scopes_put_turn & scopes_put_ready;
  assign step0_advance = step0_moves0;
  wire step0_finish = step0_advance;
  always_ff @(posedge clock) begin
    step0_valid <= reset ? 1'b0 : step0_enter | step0_valid & ~step0_advance;
  end

  // step1: depth 2, initiation interval 1, for the loop over n
  // At axi.mlir:4: affine.for %arg2 = 0 to 4
  logic step1_enter;
  logic [1:0] step1_valid;
  logic [1:0] step1_advance;
  wire [1:0] sum = n + 2'd1;
  wire is_equal = n == 2'd3;
  wire opposite = ~is_equal;
  // At axi.mlir:5: %0 = affine.load %arg0[%arg2]
  wire is_equal_1 = A_word_number == 8'd128;
  wire opposite_1 = ~is_equal_1;
  logic A_beats_get_made;
  logic A_beats_get_turn;
  wire A_beats_get_tries = A_beats_get_turn & opposite_1 & ~A_beats_get_made;
  logic [31:0] A_word_next;
  logic A_claims_get_turn;
  wire A_claims_get_tries = A_claims_get_turn & opposite_1;
  logic A_claims_item;
  logic is_equal_1_at1;
  wire [31:0] chosen = is_equal_1_at1 ? A_word : A_word_next;
  wire upper = n[1];
  wire [15:0] upper_1 = chosen[31:16];
  logic upper_at1;
  wire [15:0] chosen_1 = upper_at1 ? upper_1 : chosen[15:0];
  wire [7:0] upper_2 = chosen_1[15:8];
  logic n_at1;
  wire [7:0] chosen_2 = n_at1 ? upper_2 : chosen_1[7:0];
  // At axi.mlir:6: %1 = arith.addi %0, %arg1
  wire [7:0] sum_1 = chosen_2 + step_value;
  // At axi.mlir:7: affine.store %1, %arg0[%arg2]
  wire [8:0] either = {1'b0, sum_1} | 9'd256;
  logic [1:0] n_at1_1;
  wire [10:0] joined = {n_at1_1, either};
  logic A_write_stores_put_turn;
  wire A_write_stores_put_tries = A_write_stores_put_turn;
  // At axi.mlir:5: %0 = affine.load %arg0[%arg2]
  logic opposite_1_at1;
  always_ff @(posedge clock) begin
    if (step1_advance[0]) begin
      is_equal_1_at1 <= is_equal_1;
      upper_at1 <= upper;
      n_at1 <= n[0];
      n_at1_1 <= n;
      opposite_1_at1 <= opposite_1;
    end
    if (A_beats_get_tries) A_word_next <= A_beats_get_data;
    if (A_claims_get_tries) A_claims_item <= A_claims_get_data;
  end

  // The control of step1
  // At axi.mlir:4: affine.for %arg2 = 0 to 4
  assign A_write_stores_put_turn = step1_valid[1];
  wire step1_moves1 = A_write_stores_put_turn & A_write_stores_put_ready;
  assign A_beats_get_turn = step1_valid[0] & (~step1_valid[1] | step1_moves1);
  assign A_claims_get_turn = A_beats_get_turn & (~(opposite_1 & ~A_beats_get_made) | A_beats_get_valid);
  wire step1_moves0 = A_claims_get_turn & (~opposite_1 | A_claims_get_valid);
  assign step1_advance = {step1_moves1, step1_moves0};
  wire step1_finish = step1_advance[1] & ~(|step1_valid[0]);
  always_ff @(posedge clock) begin
    A_beats_get_made <= ~reset & ~step1_moves0 & (A_beats_get_made | A_beats_get_turn & (~(opposite_1 &
      ~A_beats_get_made) | A_beats_get_valid));
    step1_valid <= reset ? 2'd0 : {step1_advance[0], step1_enter | step1_advance[0] & opposite} |
      step1_valid & ~step1_advance;
  end

  // step2: straight code
  // At axi.mlir:7: affine.store %1, %arg0[%arg2]
  logic step2_enter;
  logic [1:0] step2_valid;
  logic [1:0] step2_advance;
  logic A_write_stores_put_made;
  logic A_write_stores_put_turn_1;
  wire A_write_stores_put_tries_1 = A_write_stores_put_turn_1 & is_dirty & ~A_write_stores_put_made;
  logic A_write_answers_get_turn;
  wire A_write_answers_get_tries = A_write_answers_get_turn & is_dirty;
  logic A_write_answers_item;
  logic A_write_stores_put_made_1;
  logic A_write_stores_put_turn_2;
  wire A_write_stores_put_tries_2 = A_write_stores_put_turn_2 & ~A_write_stores_put_made_1;
  logic scopes_put_turn_1;
  wire scopes_put_tries_1 = scopes_put_turn_1;
  always_ff @(posedge clock) begin
    if (A_write_answers_get_tries) A_write_answers_item <= A_write_answers_get_data;
  end

  // The control of step2
  // At axi.mlir:7: affine.store %1, %arg0[%arg2]
  assign A_write_stores_put_turn_2 = step2_valid[1];
  assign scopes_put_turn_1 = A_write_stores_put_turn_2 & (~(~A_write_stores_put_made_1) | A_write_stores_put_ready);
  wire step2_moves1 = scopes_put_turn_1 & scopes_put_ready;
  assign A_write_stores_put_turn_1 = step2_valid[0];
  assign A_write_answers_get_turn = A_write_stores_put_turn_1 & (~(is_dirty & ~A_write_stores_put_made) |
      A_write_stores_put_ready);
  wire step2_moves0 = A_write_answers_get_turn & (~is_dirty | A_write_answers_get_valid);
  assign step2_advance = {step2_moves1, step2_moves0};
  wire step2_finish = step2_advance[1];
  always_ff @(posedge clock) begin
    A_write_stores_put_made_1 <= ~reset & ~step2_moves1 & (A_write_stores_put_made_1 | A_write_stores_put_turn_2 &
      (~(~A_write_stores_put_made_1) | A_write_stores_put_ready));
    A_write_stores_put_made <= ~reset & ~step2_moves0 & (A_write_stores_put_made | A_write_stores_put_turn_1 &
      (~(is_dirty & ~A_write_stores_put_made) | A_write_stores_put_ready));
    step2_valid <= reset ? 2'd0 : {step2_advance[0], step2_enter} | step2_valid & ~step2_advance;
  end

  // From step to step
  assign step0_enter = start;
  assign step1_enter = step0_finish;
  assign step2_enter = step1_finish;
  always_ff @(posedge clock) begin
    done <= ~reset & step2_finish;
  end

  // Memories and variables
  always_ff @(posedge clock) begin
    if (step1_advance[0] | step2_advance[0] & is_dirty) is_dirty <= step1_valid[0] ? 1'b1 :
      1'b0;
    if (step0_advance | step1_advance[1] & opposite_1_at1) A_word <= step0_valid ? 32'd0 :
      A_word_next;
    if (step0_advance | step1_advance[0]) A_word_number <= step0_valid ? 8'd0 : 8'd128;
    if (step0_advance | step1_advance[0]) n <= step0_valid ? 2'd0 : sum;
  end

  // Streams
  assign scopes_put_valid = scopes_put_tries | scopes_put_tries_1;
  assign scopes_put_data = step0_valid ? 1'b1 : 1'b0;
  assign A_beats_get_ready = A_beats_get_tries;
  assign A_claims_get_ready = A_claims_get_tries;
  assign A_write_stores_put_valid = A_write_stores_put_tries | A_write_stores_put_tries_1 |
      A_write_stores_put_tries_2;
  assign A_write_stores_put_data = step1_valid[1] ? {10'd0, joined} : step2_valid[0] & is_dirty ? 21'h80000 :
      21'h100000;
  assign A_write_answers_get_ready = A_write_answers_get_tries;

  // Bits that nothing needs
  wire unused = &{1'b0, A_claims_item, A_write_answers_item};
endmodule

// The function bump_A_bursts.
module bump_bump_A_bursts (
  input  logic clock,
  input  logic reset,
  input  logic start,
  output logic done,
  output logic A_runs_get_ready,
  input  logic A_runs_get_valid,
  input  logic [15:0] A_runs_get_data,
  output logic A_claims_put_valid,
  input  logic A_claims_put_ready,
  output logic A_claims_put_data,
  output logic A_requests_put_valid,
  input  logic A_requests_put_ready,
  output logic [16:0] A_requests_put_data
);
  logic [6:0] kept;
  logic [6:0] kept_1;
  logic [6:0] kept_2;
  logic [6:0] kept_3;
  logic kept_4;

  // step0: straight code
  // At axi.mlir:5: %0 = affine.load %arg0[%arg2]
  logic step0_enter;
  logic step0_valid;
  logic step0_advance;

  // The control of step0
  // At axi.mlir:5: %0 = affine.load %arg0[%arg2]
  assign step0_advance = step0_valid;
  wire step0_finish = step0_advance;
  always_ff @(posedge clock) begin
    step0_valid <= reset ? 1'b0 : step0_enter;
  end

  // step1: straight code
  // At axi.mlir:5: %0 = affine.load %arg0[%arg2]
  logic step1_enter;
  logic step1_valid;
  logic step1_advance;

  // The control of step1
  // At axi.mlir:5: %0 = affine.load %arg0[%arg2]
  assign step1_advance = step1_valid;
  wire step1_finish = step1_advance;
  always_ff @(posedge clock) begin
    step1_valid <= reset ? 1'b0 : step1_enter;
  end

  // step2: straight code
  // At axi.mlir:5: %0 = affine.load %arg0[%arg2]
  logic step2_enter;
  logic [1:0] step2_valid;
  logic [1:0] step2_advance;
  logic A_runs_get_turn;
  wire A_runs_get_tries = A_runs_get_turn;
  logic [15:0] A_runs_item;
  wire [6:0] upper = A_runs_item[13:7];
  wire upper_1 = A_runs_item[14];
  wire upper_2 = A_runs_item[15];
  always_ff @(posedge clock) begin
    if (A_runs_get_tries) A_runs_item <= A_runs_get_data;
  end

  // The control of step2
  // At axi.mlir:5: %0 = affine.load %arg0[%arg2]
  assign A_runs_get_turn = step2_valid[0];
  wire step2_moves0 = A_runs_get_turn & A_runs_get_valid;
  assign step2_advance = {step2_valid[1], step2_moves0};
  wire step2_finish = step2_advance[1];
  always_ff @(posedge clock) begin
    step2_valid <= reset ? 2'd0 : {step2_advance[0], step2_enter} | step2_valid & ~step2_advance;
  end

  // step3: straight code
  // At axi.mlir:5: %0 = affine.load %arg0[%arg2]
  logic step3_enter;
  logic step3_valid;
  logic step3_advance;
  wire [8:0] doubled_sum = {{1'b0, kept_1}, 1'b0} + {8'd1, 1'b0};
  wire [6:0] difference = doubled_sum[7:1] - 7'd1;
  wire [7:0] excess = {1'b0, kept} - doubled_sum[8:1];

  // The control of step3
  // At axi.mlir:5: %0 = affine.load %arg0[%arg2]
  assign step3_advance = step3_valid;
  wire step3_finish = step3_advance;
  always_ff @(posedge clock) begin
    step3_valid <= reset ? 1'b0 : step3_enter;
  end

  // step4: depth 1, initiation interval 1, for the loop over an array
  // At axi.mlir:5: %0 = affine.load %arg0[%arg2]
  logic step4_enter;
  logic step4_valid;
  logic step4_advance;
  wire [6:0] sum = kept_2 + 7'd1;
  wire [7:0] excess_1 = {1'b0, kept_2} - {1'b0, kept_3};
  logic A_claims_put_made;
  logic A_claims_put_turn;
  wire A_claims_put_tries = A_claims_put_turn & ~A_claims_put_made;
  wire [6:0] both = kept_2 & 7'd124;
  wire [7:0] excess_2 = {1'b0, both} - {1'b0, kept};
  wire [6:0] chosen = excess_2[7] ? kept : both;
  wire [1:0] both_1 = kept_2[1:0] & 2'd3;
  wire is_equal = both_1 == 2'd3;
  wire is_equal_1 = kept_2 == kept_1;
  wire either = is_equal | is_equal_1;
  wire [6:0] difference_1 = kept_2 - chosen;
  wire [7:0] joined = {kept_4, chosen};
  wire [14:0] joined_1 = {difference_1, joined};
  logic A_requests_put_turn;
  wire A_requests_put_tries = A_requests_put_turn & either;

  // The control of step4
  // At axi.mlir:5: %0 = affine.load %arg0[%arg2]
  assign A_claims_put_turn = step4_valid;
  assign A_requests_put_turn = A_claims_put_turn & (~(~A_claims_put_made) | A_claims_put_ready);
  wire step4_moves0 = A_requests_put_turn & (~either | A_requests_put_ready);
  assign step4_advance = step4_moves0;
  wire step4_finish = step4_advance & ~excess_1[7];
  always_ff @(posedge clock) begin
    A_claims_put_made <= ~reset & ~step4_moves0 & (A_claims_put_made | A_claims_put_turn &
      (~(~A_claims_put_made) | A_claims_put_ready));
    step4_valid <= reset ? 1'b0 : step4_enter | step4_advance & excess_1[7] | step4_valid &
      ~step4_advance;
  end

  // step5: straight code
  // At axi.mlir:5: %0 = affine.load %arg0[%arg2]
  logic step5_enter;
  logic step5_valid;
  logic step5_advance;
  logic A_requests_put_turn_1;
  wire A_requests_put_tries_1 = A_requests_put_turn_1;

  // The control of step5
  // At axi.mlir:5: %0 = affine.load %arg0[%arg2]
  assign A_requests_put_turn_1 = step5_valid;
  wire step5_moves0 = A_requests_put_turn_1 & A_requests_put_ready;
  assign step5_advance = step5_moves0;
  wire step5_finish = step5_advance;
  always_ff @(posedge clock) begin
    step5_valid <= reset ? 1'b0 : step5_enter | step5_valid & ~step5_advance;
  end

  // From step to step
  assign step0_enter = start;
  assign step1_enter = step0_finish | step3_finish & ~excess[7] | step4_finish;
  assign step2_enter = step1_finish;
  assign step3_enter = step2_finish & ~upper_2;
  assign step4_enter = step3_finish & excess[7];
  assign step5_enter = step1_finish & ~1'b1 | step2_finish & upper_2;
  always_ff @(posedge clock) begin
    done <= ~reset & step5_finish;
  end

  // Memories and variables
  always_ff @(posedge clock) begin
    if (step3_advance | step4_advance) kept_2 <= step3_valid ? kept : sum;
    if (step2_advance[1]) begin
      kept <= A_runs_item[6:0];
      kept_1 <= upper;
      kept_4 <= upper_1;
    end
    if (step3_advance) kept_3 <= difference;
  end

  // Streams
  assign A_runs_get_ready = A_runs_get_tries;
  assign A_claims_put_valid = A_claims_put_tries;
  assign A_claims_put_data = 1'b0;
  assign A_requests_put_valid = A_requests_put_tries | A_requests_put_tries_1;
  assign A_requests_put_data = step4_valid & either ? {2'd0, joined_1} : 17'h10000;

  // Bits that nothing needs
  wire unused = &{1'b0, doubled_sum[0], excess[6:0], excess_1[6:0], excess_2[6:0]};
endmodule

// The function bump_A_write_bursts.
module bump_bump_A_write_bursts (
  input  logic clock,
  input  logic reset,
  input  logic start,
  output logic done,
  output logic A_write_stores_get_ready,
  input  logic A_write_stores_get_valid,
  input  logic [20:0] A_write_stores_get_data,
  output logic A_write_beats_put_valid,
  input  logic A_write_beats_put_ready,
  output logic [35:0] A_write_beats_put_data,
  output logic A_write_requests_put_valid,
  input  logic A_write_requests_put_ready,
  output logic [16:0] A_write_requests_put_data
);
  logic [7:0] word_0;
  logic [7:0] word_1;
  logic [7:0] word_2;
  logic [7:0] word_3;
  logic [3:0] filled;
  logic [7:0] open;
  logic [6:0] length;
  logic is_open;

  // step0: straight code
  // At axi.mlir:7: affine.store %1, %arg0[%arg2]
  logic step0_enter;
  logic step0_valid;
  logic step0_advance;

  // The control of step0
  // At axi.mlir:7: affine.store %1, %arg0[%arg2]
  assign step0_advance = step0_valid;
  wire step0_finish = step0_advance;
  always_ff @(posedge clock) begin
    step0_valid <= reset ? 1'b0 : step0_enter;
  end

  // step1: depth 2, initiation interval 1, for the loop over while
  // At axi.mlir:7: affine.store %1, %arg0[%arg2]
  logic step1_enter;
  logic [1:0] step1_valid;
  logic [1:0] step1_advance;
  logic step1_ends;
  logic A_write_stores_get_turn;
  wire A_write_stores_get_tries = A_write_stores_get_turn;
  logic [20:0] A_write_stores_item;
  wire [7:0] word_next = A_write_stores_item[7:0];
  wire upper = A_write_stores_item[8];
  wire [9:0] upper_1 = A_write_stores_item[18:9];
  wire upper_2 = A_write_stores_item[19];
  wire upper_3 = A_write_stores_item[20];
  wire [7:0] open_next = upper_1[9:2];
  wire is_open_next = ~upper_2;
  wire [7:0] sum = open + 8'd1;
  wire is_equal = open_next == sum;
  wire both = is_open_next & is_equal;
  wire is_equal_1 = open_next[2:0] == 3'd0;
  wire opposite = ~is_equal_1;
  wire both_1 = both & opposite;
  wire [7:0] difference = open - {1'b0, length};
  wire is_equal_2 = open_next == open;
  wire opposite_1 = ~is_equal_2;
  wire either = upper_2 | opposite_1;
  wire both_2 = is_open & either;
  wire [6:0] sum_1 = length + 7'd1;
  wire [6:0] length_next = both_1 ? sum_1 : 7'd0;
  wire upper_4 = filled[1];
  wire upper_5 = filled[2];
  wire upper_6 = filled[3];
  wire [15:0] joined = {word_1, word_0};
  wire [15:0] joined_1 = {word_3, word_2};
  wire [31:0] joined_2 = {joined_1, joined};
  wire [1:0] joined_3 = {upper_4, filled[0]};
  wire [1:0] joined_4 = {upper_6, upper_5};
  wire [3:0] joined_5 = {joined_4, joined_3};
  wire [35:0] joined_6 = {joined_5, joined_2};
  wire opposite_2 = ~upper_3;
  wire both_3 = opposite_2 & both_2;
  logic A_write_beats_put_made;
  logic A_write_beats_put_turn;
  wire A_write_beats_put_tries = A_write_beats_put_turn & both_3 & ~A_write_beats_put_made;
  wire opposite_3 = ~both_1;
  wire [7:0] joined_7 = {upper_2, length};
  wire [15:0] joined_8 = {joined_7, difference};
  wire both_4 = both_3 & opposite_3;
  logic A_write_requests_put_turn;
  wire A_write_requests_put_tries = A_write_requests_put_turn & both_4;
  wire [1:0] both_5 = upper_1[1:0] & 2'd3;
  wire is_equal_3 = both_5 == 2'd0;
  wire is_equal_4 = both_5 == 2'd1;
  wire is_equal_5 = both_5 == 2'd2;
  wire is_equal_6 = both_5 == 2'd3;
  wire both_6 = is_equal_3 & upper;
  wire both_7 = is_equal_4 & upper;
  wire both_8 = is_equal_5 & upper;
  wire both_9 = is_equal_6 & upper;
  wire [1:0] joined_9 = {both_7, both_6};
  wire [1:0] joined_10 = {both_9, both_8};
  wire [3:0] joined_11 = {joined_10, joined_9};
  wire [3:0] chosen = both_2 ? 4'd0 : filled;
  wire [3:0] filled_next = chosen | joined_11;
  wire both_10 = opposite_2 & is_equal_3;
  wire both_11 = opposite_2 & is_equal_4;
  wire both_12 = opposite_2 & is_equal_5;
  wire both_13 = opposite_2 & is_equal_6;
  assign step1_ends = step1_valid[1] & ~opposite_2;
  always_ff @(posedge clock) begin
    if (A_write_stores_get_tries) A_write_stores_item <= A_write_stores_get_data;
  end

  // The control of step1
  // At axi.mlir:7: affine.store %1, %arg0[%arg2]
  assign A_write_beats_put_turn = step1_valid[1];
  assign A_write_requests_put_turn = A_write_beats_put_turn & (~(both_3 & ~A_write_beats_put_made) |
      A_write_beats_put_ready);
  wire step1_moves1 = A_write_requests_put_turn & (~both_4 | A_write_requests_put_ready);
  assign A_write_stores_get_turn = step1_valid[0] & (~step1_valid[1] | step1_moves1) & ~step1_ends;
  wire step1_moves0 = A_write_stores_get_turn & A_write_stores_get_valid;
  assign step1_advance = {step1_moves1, step1_moves0};
  wire step1_kept = ~(step1_ends & step1_advance[1]);
  wire step1_finish = step1_advance[1] & (~(|step1_valid[0]) | step1_ends);
  always_ff @(posedge clock) begin
    A_write_beats_put_made <= ~reset & ~step1_moves1 & (A_write_beats_put_made | A_write_beats_put_turn &
      (~(both_3 & ~A_write_beats_put_made) | A_write_beats_put_ready));
    step1_valid <= reset ? 2'd0 : ({step1_advance[0], step1_enter | step1_advance[0]} | step1_valid &
      ~step1_advance) & {step1_kept, step1_kept};
  end

  // step2: straight code
  // At axi.mlir:7: affine.store %1, %arg0[%arg2]
  logic step2_enter;
  logic step2_valid;
  logic step2_advance;
  logic A_write_requests_put_turn_1;
  wire A_write_requests_put_tries_1 = A_write_requests_put_turn_1;

  // The control of step2
  // At axi.mlir:7: affine.store %1, %arg0[%arg2]
  assign A_write_requests_put_turn_1 = step2_valid;
  wire step2_moves0 = A_write_requests_put_turn_1 & A_write_requests_put_ready;
  assign step2_advance = step2_moves0;
  wire step2_finish = step2_advance;
  always_ff @(posedge clock) begin
    step2_valid <= reset ? 1'b0 : step2_enter | step2_valid & ~step2_advance;
  end

  // From step to step
  assign step0_enter = start;
  assign step1_enter = step0_finish;
  assign step2_enter = step1_finish;
  always_ff @(posedge clock) begin
    done <= ~reset & step2_finish;
  end

  // Memories and variables
  always_ff @(posedge clock) begin
    if (step0_advance | step1_advance[1] & both_10) word_0 <= step0_valid ? 8'd0 : word_next;
    if (step0_advance | step1_advance[1] & both_11) word_1 <= step0_valid ? 8'd0 : word_next;
    if (step0_advance | step1_advance[1] & both_12) word_2 <= step0_valid ? 8'd0 : word_next;
    if (step0_advance | step1_advance[1] & both_13) word_3 <= step0_valid ? 8'd0 : word_next;
    if (step0_advance | step1_advance[1] & opposite_2) filled <= step0_valid ? 4'd0 : filled_next;
    if (step0_advance | step1_advance[1] & opposite_2) open <= step0_valid ? 8'd0 : open_next;
    if (step0_advance | step1_advance[1] & both_3) length <= step0_valid ? 7'd0 : length_next;
    if (step0_advance | step1_advance[1] & opposite_2) is_open <= step0_valid ? 1'b0 : is_open_next;
  end

  // Streams
  assign A_write_stores_get_ready = A_write_stores_get_tries;
  assign A_write_beats_put_valid = A_write_beats_put_tries;
  assign A_write_beats_put_data = joined_6;
  assign A_write_requests_put_valid = A_write_requests_put_tries | A_write_requests_put_tries_1;
  assign A_write_requests_put_data = step1_valid[1] & both_4 ? {1'b0, joined_8} : 17'h10000;
endmodule

// The function bump_addresses.
module bump_bump_addresses (
  input  logic clock,
  input  logic reset,
  input  logic start,
  output logic done,
  output logic scopes_get_ready,
  input  logic scopes_get_valid,
  input  logic scopes_get_data,
  output logic A_runs_put_valid,
  input  logic A_runs_put_ready,
  output logic [15:0] A_runs_put_data
);

  // step0: straight code
  // At axi.mlir:4: affine.for %arg2 = 0 to 4
  logic step0_enter;
  logic step0_valid;
  logic step0_advance;

  // The control of step0
  // At axi.mlir:4: affine.for %arg2 = 0 to 4
  assign step0_advance = step0_valid;
  wire step0_finish = step0_advance;
  always_ff @(posedge clock) begin
    step0_valid <= reset ? 1'b0 : step0_enter;
  end

  // step1: depth 2, initiation interval 1, for the loop over while
  // At axi.mlir:4: affine.for %arg2 = 0 to 4
  logic step1_enter;
  logic [1:0] step1_valid;
  logic [1:0] step1_advance;
  logic step1_ends;
  logic scopes_get_turn;
  wire scopes_get_tries = scopes_get_turn;
  logic scopes_item;
  logic A_runs_put_turn;
  wire A_runs_put_tries = A_runs_put_turn & scopes_item;
  assign step1_ends = step1_valid[1] & ~scopes_item;
  always_ff @(posedge clock) begin
    if (scopes_get_tries) scopes_item <= scopes_get_data;
  end

  // The control of step1
  // At axi.mlir:4: affine.for %arg2 = 0 to 4
  assign A_runs_put_turn = step1_valid[1];
  wire step1_moves1 = A_runs_put_turn & (~scopes_item | A_runs_put_ready);
  assign scopes_get_turn = step1_valid[0] & (~step1_valid[1] | step1_moves1) & ~step1_ends;
  wire step1_moves0 = scopes_get_turn & scopes_get_valid;
  assign step1_advance = {step1_moves1, step1_moves0};
  wire step1_kept = ~(step1_ends & step1_advance[1]);
  wire step1_finish = step1_advance[1] & (~(|step1_valid[0]) | step1_ends);
  always_ff @(posedge clock) begin
    step1_valid <= reset ? 2'd0 : ({step1_advance[0], step1_enter | step1_advance[0]} | step1_valid &
      ~step1_advance) & {step1_kept, step1_kept};
  end

  // step2: straight code
  // At axi.mlir:4: affine.for %arg2 = 0 to 4
  logic step2_enter;
  logic step2_valid;
  logic step2_advance;
  logic A_runs_put_turn_1;
  wire A_runs_put_tries_1 = A_runs_put_turn_1;

  // The control of step2
  // At axi.mlir:4: affine.for %arg2 = 0 to 4
  assign A_runs_put_turn_1 = step2_valid;
  wire step2_moves0 = A_runs_put_turn_1 & A_runs_put_ready;
  assign step2_advance = step2_moves0;
  wire step2_finish = step2_advance;
  always_ff @(posedge clock) begin
    step2_valid <= reset ? 1'b0 : step2_enter | step2_valid & ~step2_advance;
  end

  // From step to step
  assign step0_enter = start;
  assign step1_enter = step0_finish;
  assign step2_enter = step1_finish;
  always_ff @(posedge clock) begin
    done <= ~reset & step2_finish;
  end

  // Memories and variables

  // Streams
  assign scopes_get_ready = scopes_get_tries;
  assign A_runs_put_valid = A_runs_put_tries | A_runs_put_tries_1;
  assign A_runs_put_data = step1_valid[1] & scopes_item ? 16'd0 : 16'd32768;
endmodule

// Joins the clients of the port gmem to AXI4.
module bump_port_gmem (
  input  logic clock_1,
  input  logic reset_1,
  input  logic restarts,
  input  logic halts,
  output logic [31:0] failure,
  output logic quiet,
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
  output logic [31:0] wdata,
  output logic [3:0] wstrb,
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
  input  logic [31:0] rdata,
  input  logic [1:0] rresp,
  input  logic rlast,
  input  logic rvalid,
  output logic rready,
  input  logic [63:0] array0_address,
  input  logic [9:0] array0_bytes,
  output logic requests_0_ready,
  input  logic requests_0_valid,
  input  logic [16:0] requests_0_data,
  output logic read_0_valid,
  input  logic read_0_ready,
  output logic [31:0] read_0_data,
  output logic requests_1_ready,
  input  logic requests_1_valid,
  input  logic [16:0] requests_1_data,
  output logic written_1_ready,
  input  logic written_1_valid,
  input  logic [35:0] written_1_data,
  output logic answers_1_valid,
  input  logic answers_1_ready,
  output logic answers_1_data
);

  // Reads
  assign arid = 1'b0;
  assign arsize = 3'd2;
  assign arburst = 2'd1;
  assign arlock = 1'b0;
  assign arcache = 4'd3;
  assign arprot = 3'd0;
  assign arqos = 4'd0;
  logic ar_client;
  logic ar_array;
  logic [6:0] ar_length;
  logic [7:0] ar_first_length;
  logic [1:0] ar_offset;
  logic ar_spills;
  logic ar_is_cut;
  logic ar_answers;
  logic ar_begins;
  logic ar_strays;
  logic ar_idle;
  logic ar_grants;
  logic ar_ends;
  assign requests_0_ready = ar_grants;
  bump_axi_requests #(.CLIENTS(1), .ARRAYS(1), .WORD_BITS(7), .LANE_BITS(2), .IN_FLIGHT(32)) ar_instance (
    .clock(clock_1),
    .reset(reset_1),
    .restarts(restarts),
    .halts(halts),
    .requests(requests_0_data[15:0]),
    .asks(requests_0_valid & ~requests_0_data[16]),
    .starts(array0_address),
    .sizes(array0_bytes),
    .ends(ar_ends),
    .client(ar_client),
    .array(ar_array),
    .length(ar_length),
    .first_length(ar_first_length),
    .offset(ar_offset),
    .spills(ar_spills),
    .is_cut(ar_is_cut),
    .answers(ar_answers),
    .begins(ar_begins),
    .strays(ar_strays),
    .idle(ar_idle),
    .grants(ar_grants),
    .addr(araddr),
    .len(arlen),
    .valid(arvalid),
    .ready(arready)
  );
  logic takes_read;
  logic arrives;
  logic [31:0] arriving;
  logic reads_unused_room;
  logic reads_has_any;
  logic [11:0] reads_oldest;
  bump_queue #(.WIDTH(12), .DEPTH(32)) reads_instance (
    .clock(clock_1),
    .clear(reset_1),
    .put_valid(ar_begins),
    .put_ready(reads_unused_room),
    .put_data({ar_spills, ar_offset, ar_length, ar_array, ar_client}),
    .get_ready(takes_read),
    .get_valid(reads_has_any),
    .get_data(reads_oldest)
  );
  logic read_is_last;
  logic read_client;
  bump_axi_aligner #(.LANE_BITS(2), .WIDTH(8), .CLIENT_BITS(1), .MAY_TURN(1'b1)) read_instance (
    .clock(clock_1),
    .reset(reset_1),
    .has_request(reads_has_any),
    .client(reads_oldest[0]),
    .length(reads_oldest[8:2]),
    .first_length(8'd0),
    .offset(reads_oldest[10:9]),
    .spills(reads_oldest[11]),
    .takes_request(takes_read),
    .in_valid(rvalid),
    .in_ready(rready),
    .in_lanes(rdata),
    .out_valid(arrives),
    .out_ready(1'b1),
    .out_lanes(arriving),
    .out_last(read_is_last),
    .out_client(read_client)
  );
  assign ar_ends = arrives & read_is_last;
  assign read_0_valid = arrives & ~halts & read_client == 1'b0;
  assign read_0_data = arriving;

  // Writes
  assign bready = 1'b1;
  assign awid = 1'b0;
  assign awsize = 3'd2;
  assign awburst = 2'd1;
  assign awlock = 1'b0;
  assign awcache = 4'd3;
  assign awprot = 3'd0;
  assign awqos = 4'd0;
  logic aw_client;
  logic aw_array;
  logic [6:0] aw_length;
  logic [7:0] aw_first_length;
  logic [1:0] aw_offset;
  logic aw_spills;
  logic aw_is_cut;
  logic aw_answers;
  logic aw_begins;
  logic aw_strays;
  logic aw_idle;
  logic aw_grants;
  logic aw_ends;
  assign requests_1_ready = aw_grants;
  bump_axi_requests #(.CLIENTS(1), .ARRAYS(1), .WORD_BITS(7), .LANE_BITS(2), .IN_FLIGHT(32)) aw_instance (
    .clock(clock_1),
    .reset(reset_1),
    .restarts(restarts),
    .halts(halts),
    .requests(requests_1_data[15:0]),
    .asks(requests_1_valid & ~requests_1_data[16]),
    .starts(array0_address),
    .sizes(array0_bytes),
    .ends(aw_ends),
    .client(aw_client),
    .array(aw_array),
    .length(aw_length),
    .first_length(aw_first_length),
    .offset(aw_offset),
    .spills(aw_spills),
    .is_cut(aw_is_cut),
    .answers(aw_answers),
    .begins(aw_begins),
    .strays(aw_strays),
    .idle(aw_idle),
    .grants(aw_grants),
    .addr(awaddr),
    .len(awlen),
    .valid(awvalid),
    .ready(awready)
  );
  logic takes_write;
  logic takes_beat;
  logic [35:0] leaving;
  logic writes_unused_room;
  logic writes_has_any;
  logic [18:0] writes_oldest;
  bump_queue #(.WIDTH(19), .DEPTH(32)) writes_instance (
    .clock(clock_1),
    .clear(reset_1),
    .put_valid(aw_begins),
    .put_ready(writes_unused_room),
    .put_data({aw_spills, aw_offset, aw_first_length, aw_length, aw_client}),
    .get_ready(takes_write),
    .get_valid(writes_has_any),
    .get_data(writes_oldest)
  );
  assign written_1_ready = takes_beat & writes_oldest[0] == 1'b0;
  wire [35:0] beat = written_1_data;
  logic write_is_last;
  logic write_client;
  bump_axi_aligner #(.LANE_BITS(2), .WIDTH(9), .CLIENT_BITS(1), .MAY_TURN(1'b1)) write_instance (
    .clock(clock_1),
    .reset(reset_1),
    .has_request(writes_has_any),
    .client(writes_oldest[0]),
    .length(writes_oldest[7:1]),
    .first_length(writes_oldest[15:8]),
    .offset(writes_oldest[17:16]),
    .spills(writes_oldest[18]),
    .takes_request(takes_write),
    .in_valid(1'b1),
    .in_ready(takes_beat),
    .in_lanes({beat[35], beat[31:24], beat[34], beat[23:16], beat[33], beat[15:8], beat[32],
      beat[7:0]}),
    .out_valid(wvalid),
    .out_ready(wready),
    .out_lanes(leaving),
    .out_last(write_is_last),
    .out_client(write_client)
  );
  wire unused_client = write_client;
  assign wlast = write_is_last;
  assign wdata = {leaving[34:27], leaving[25:18], leaving[16:9], leaving[7:0]};
  assign wstrb = {leaving[35], leaving[26], leaving[17], leaving[8]};
  logic is_acknowledged;
  logic has_half;
  logic unacknowledged_unused_room;
  logic unacknowledged_has_any;
  logic [3:0] unacknowledged_oldest;
  bump_queue #(.WIDTH(4), .DEPTH(32)) unacknowledged_instance (
    .clock(clock_1),
    .clear(reset_1),
    .put_valid(aw_begins),
    .put_ready(unacknowledged_unused_room),
    .put_data({aw_answers, aw_is_cut, aw_array, aw_client}),
    .get_ready(is_acknowledged),
    .get_valid(unacknowledged_has_any),
    .get_data(unacknowledged_oldest)
  );
  assign is_acknowledged = unacknowledged_has_any & bvalid & (~unacknowledged_oldest[2] | has_half);
  logic answered;
  logic answers;
  assign answers_1_valid = aw_ends & answers & ~halts & answered == 1'b0;
  assign answers_1_data = 1'b0;
  always_ff @(posedge clock_1) begin
    if (reset_1) has_half <= 1'b0;
    else if (bvalid) has_half <= ~is_acknowledged;
    if (reset_1) aw_ends <= 1'b0;
    else aw_ends <= is_acknowledged;
    if (is_acknowledged) begin
      answered <= unacknowledged_oldest[0];
      answers <= unacknowledged_oldest[3];
    end
  end

  // The status that a failure in this cycle gives
  assign failure = bvalid & bresp[1] ? 32'd2 : (aw_strays ? 32'd4 : (rvalid & rready & rresp[1] ? 32'd1 :
      (ar_strays ? 32'd4 : 32'd0)));
  assign quiet = ar_idle & aw_idle;
  wire [126:0] unused_inputs = {answers_1_ready, written_1_valid, requests_1_valid, read_0_ready,
      requests_0_valid, array0_bytes, array0_address, rvalid, rlast, rresp, rdata, rid, arready,
      bvalid, bresp, bid, wready, awready, halts, restarts, reset_1, clock_1};

  // Bits that nothing needs
  wire unused = &{1'b0, ar_first_length, ar_is_cut, ar_answers, reads_unused_room, reads_oldest[1],
      writes_unused_room, unused_client, unacknowledged_unused_room, unacknowledged_oldest[1],
      unused_inputs};
endmodule

/*
                     lookup tables  flip flops  multipliers  block rams  memory bits
bump                           691         775            0           0            0
bump_kernel                    110          81            0           0            0
bump_A_bursts                  104          54            0           0            0
bump_A_write_bursts             96          79            0           0            0
bump_addresses                  10           6            0           0            0
streams                        615         224            0           0        2,873
wrapper                        150         196            0           0            0
total                        1,776       1,415            0           0        2,873
*/
