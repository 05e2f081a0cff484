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
  output logic /* verilator lint_off SYMRSVDWORD */ interrupt /* verilator lint_on SYMRSVDWORD */,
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
  output logic m_axi_gmem_rready
);
  logic reset;
  assign reset = ~ap_rst_n;
  logic done;

  // Registers. A run keeps what the host had written at its start.
  logic launches;
  logic enters;
  logic leaves;
  logic failed;
  logic [2:0] phase;
  logic [191:0] written;
  logic [31:0] status;
  logic [63:0] held_A;
  logic [7:0] held_step;
  wire [191:0] shown = {status, {56'd0, written[103:96]}, {32'd0, written[63:0]}};
  bump_axi_control #(.ADDRESS_BITS(12), .WORDS(6), .PHASES(3)) control_instance (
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

  // The port to memory
  logic moved;
  logic mover_failed;
  logic arrives;
  logic fetches;
  logic [7:0] arriving;

  // The banks of array_A
  wire array_A_arrives = phase[0] & arrives;
  wire array_A_fetches = phase[2] & fetches;
  logic [1:0] array_A_count;
  wire array_A_axis_ends = array_A_count == 2'd3;
  wire [1:0] array_A_address = array_A_count;
  logic core_A_read_enable;
  logic [1:0] core_A_read_address;
  logic [7:0] core_A_read_data;
  logic core_A_write_enable;
  logic [1:0] core_A_write_address;
  logic [7:0] core_A_write_data;
  wire [1:0] array_A_shared_address = phase[0] ? array_A_address : core_A_write_address;
  wire [1:0] array_A_shared_address_1 = phase[2] ? array_A_address : core_A_read_address;
  bump_axi_A_memory array_A_memory_instance (
    .clock(ap_clk),
    .write_enable(array_A_arrives | core_A_write_enable),
    .write_address(array_A_shared_address),
    .write_data(phase[0] ? arriving : core_A_write_data),
    .read_enable(array_A_fetches | core_A_read_enable),
    .read_address(array_A_shared_address_1),
    .read_data(core_A_read_data)
  );
  wire [8:0] array_A_answer = {1'b1, core_A_read_data};
  always_ff @(posedge ap_clk) begin
    if (reset | (array_A_arrives | array_A_fetches) & array_A_axis_ends) array_A_count <= 2'd0;
    else if (array_A_arrives | array_A_fetches) array_A_count <= array_A_count + 2'd1;
  end

  // The job of each phase
  wire [63:0] job_address = held_A;
  wire [12:0] job_bytes = 13'd4;
  wire [3:0] job_size = 4'd1;
  wire [15:0] job_argument = 16'd0;
  wire job_stores = phase[2];
  wire [8:0] fetched = {array_A_answer[8], array_A_answer[7:0]};
  bump_axi_mover #(.BUS_BYTES(4), .PIECE_BYTES(1), .COUNT_BITS(13)) mover_instance (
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
    .clock(ap_clk),
    .reset(reset),
    .stores(job_stores),
    .address(job_address),
    .bytes(job_bytes),
    .size(job_size),
    .ends(moved),
    .failed(mover_failed),
    .arrives(arrives),
    .arriving(arriving),
    .fetches(fetches),
    .fetched(fetched[7:0]),
    .replaces(fetched[8]),
    .begins(enters & ~phase[1])
  );
  assign failed = moved & mover_failed;
  assign leaves = done | moved;
  always_ff @(posedge ap_clk) begin
    if (reset | launches) status <= 32'd0;
    else if (failed) status <= {job_argument, 14'd0, job_stores, ~job_stores};
  end

  // The design
  bump core_instance (
    .clock(ap_clk),
    .reset(reset),
    .done(done),
    .step_value(held_step),
    .start(enters & phase[1]),
    .A_read_enable(core_A_read_enable),
    .A_read_address(core_A_read_address),
    .A_read_data(core_A_read_data),
    .A_write_enable(core_A_write_enable),
    .A_write_address(core_A_write_address),
    .A_write_data(core_A_write_data)
  );

  // Bits that nothing needs
  wire unused = &{1'b0, written[95:64], written[191:104]};
endmodule

// A memory of 4 elements of 8 bits. A read shows its element from the next cycle
// until the next read. No cycle reads an address that it writes.
module bump_axi_A_memory (
  input  logic clock,
  input  logic write_enable,
  input  logic [1:0] write_address,
  input  logic [7:0] write_data,
  input  logic read_enable,
  input  logic [1:0] read_address,
  output logic [7:0] read_data
);
  (* no_rw_check *) logic [7:0] elements[4];
  always_ff @(posedge clock) begin
    if (write_enable) elements[write_address] <= write_data;
    if (read_enable) read_data <= elements[read_address];
  end
endmodule

// The function bump.
module bump (
  input  logic clock,
  input  logic reset,
  input  logic start,
  output logic done,
  output logic A_read_enable,
  output logic [1:0] A_read_address,
  input  logic [7:0] A_read_data,
  output logic A_write_enable,
  output logic [1:0] A_write_address,
  output logic [7:0] A_write_data,
  input  logic [7:0] step_value
);
  logic [1:0] n;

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

  // step1: depth 2, initiation interval 1, for the loop over n
  // At axi.mlir:4: affine.for %arg2 = 0 to 4
  logic step1_enter;
  logic [1:0] step1_valid;
  logic [1:0] step1_advance;
  wire [1:0] sum = n + 2'd1;
  wire is_equal = n == 2'd3;
  wire opposite = ~is_equal;
  // At axi.mlir:6: %1 = arith.addi %0, %arg1
  wire [7:0] sum_1 = A_read_data + step_value;
  wire [7:0] A_next = sum_1;
  // At axi.mlir:7: affine.store %1, %arg0[%arg2]
  logic [1:0] n_at1;
  always_ff @(posedge clock) begin
    n_at1 <= n;
  end

  // The control of step1
  // At axi.mlir:4: affine.for %arg2 = 0 to 4
  assign step1_advance = step1_valid;
  wire step1_finish = step1_advance[1] & ~(|step1_valid[0]);
  always_ff @(posedge clock) begin
    step1_valid <= reset ? 2'd0 : {step1_advance[0], step1_enter | step1_advance[0] & opposite};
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
  assign A_write_enable = step1_advance[1];
  assign A_write_address = n_at1;
  assign A_write_data = A_next;
  always_ff @(posedge clock) begin
    if (step0_advance | step1_advance[0]) n <= step0_valid ? 2'd0 : sum;
  end
endmodule

/*
         lookup tables  flip flops  multipliers  block rams  memory bits
bump                14           8            0           0            0
streams              0           0            0           0            0
wrapper            495         474            0           0           32
total              509         482            0           0           32
*/
