// The function recall.
module recall (
  input  logic clock,
  input  logic reset,
  input  logic start,
  output logic done,
  input  logic [3:0] key_value,
  output logic result_write_enable,
  output logic [7:0] result_write_data
);
  logic seen_read_enable;
  logic [3:0] seen_read_address;
  logic [7:0] seen_read_data;
  logic seen_write_enable;
  logic [3:0] seen_write_address;
  logic [7:0] seen_write_data;
  logic [7:0] calls;

  // step0: straight code
  // At state.mlir:7: %0 = memref.get_global @__stateful_recall_seen_1 : memref<16xi8>
  logic step0_enter;
  logic [1:0] step0_valid;
  logic [1:0] step0_advance;
  // At state.mlir:13: %5 = arith.addi %4, %c1_i8
  wire [7:0] sum = calls + 8'd1;
  wire [7:0] calls_next = sum;
  // At state.mlir:15: %6 = affine.load %0[symbol(%2)]
  wire [7:0] old = seen_read_data;
  // At state.mlir:19: %8 = affine.load %3[symbol(%2)]
  wire [63:0] entry_options = 64'h9410941094109410;
  wire [3:0] entry = entry_options[{key_value, 2'd0} +: 4];
  // At state.mlir:20: %9 = arith.xori %7, %8
  wire [7:0] seen_next = calls_next ^ {4'd0, entry};
  // At state.mlir:21: affine.store %9, %0[symbol(%2)]
  logic [7:0] seen_next_at1;
  always_ff @(posedge clock) begin
    if (step0_advance[0]) seen_next_at1 <= seen_next;
  end

  // The control of step0
  // At state.mlir:7: %0 = memref.get_global @__stateful_recall_seen_1 : memref<16xi8>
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
  assign result_write_enable = step0_advance[1];
  assign result_write_data = old;
  // At state.mlir:7: %0 = memref.get_global @__stateful_recall_seen_1 : memref<16xi8>
  assign seen_read_enable = step0_advance[0];
  assign seen_read_address = key_value;
  assign seen_write_enable = step0_advance[1];
  assign seen_write_address = key_value;
  assign seen_write_data = seen_next_at1;
  recall_seen_memory seen_memory_instance (
    .clock(clock),
    .write_enable(seen_write_enable),
    .write_address(seen_write_address),
    .write_data(seen_write_data),
    .read_enable(seen_read_enable),
    .read_address(seen_read_address),
    .read_data(seen_read_data)
  );
  always @(posedge clock) begin
    if (reset) calls <= 8'd1;
    else if (step0_advance[0]) calls <= calls_next;
  end
endmodule

// A memory of 16 elements of 8 bits. A read shows its element from the next cycle
// until the next read. No cycle reads an address that it writes.
module recall_seen_memory (
  input  logic clock,
  input  logic write_enable,
  input  logic [3:0] write_address,
  input  logic [7:0] write_data,
  input  logic read_enable,
  input  logic [3:0] read_address,
  output logic [7:0] read_data
);
  (* no_rw_check *) logic [7:0] elements[16];
  initial begin
    for (int n0 = 0; n0 < 16; n0++) elements[n0] = '0;
  end
  always @(posedge clock) begin
    if (write_enable) elements[write_address] <= write_data;
    if (read_enable) read_data <= elements[read_address];
  end
endmodule

/*
         lookup tables  flip flops  multipliers  block rams  memory bits
recall              26          27            0           0          128
streams              0           0            0           0            0
total               26          27            0           0          128
*/
