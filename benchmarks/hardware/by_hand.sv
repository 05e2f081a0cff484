// Twins of the designs in streaming.py, as an engineer would write them for speed: the same ports and
// results, a register on each side of every multiplier, and no enable or reset that is not needed.

// Counts the addresses of one run. Bit n of `valid` follows the read enable by n cycles.
module sweep #(parameter int BITS = 10, parameter int STAGES = 4) (
  input  logic clock, reset, start,
  output logic [BITS-1:0] address,
  output logic [STAGES-1:0] valid
);
  always_ff @(posedge clock) begin
    address <= start ? '0 : address + 1'b1;
    valid <= reset ? '0 : {valid[STAGES-2:0], start | valid[0] & ~&address};
  end
endmodule

module mac (
  input  logic clock, reset, start,
  output logic done,
  output logic a_read_enable, b_read_enable,
  output logic [9:0] a_read_address, b_read_address,
  input  logic [15:0] a_read_data, b_read_data,
  output logic result_write_enable,
  output logic [39:0] result_write_data
);
  logic [4:0] valid;
  logic signed [15:0] a, b;
  logic signed [31:0] product;
  sweep #(10, 5) counter (clock, reset, start, a_read_address, valid);
  assign {a_read_enable, b_read_enable, b_read_address} = {valid[0], valid[0], a_read_address};
  assign result_write_enable = valid[4] & ~valid[3];
  always_ff @(posedge clock) begin
    {a, b} <= {a_read_data, b_read_data};
    product <= a * b;
    if (start) result_write_data <= '0;
    else if (valid[3]) result_write_data <= result_write_data + {{8{product[31]}}, product};
    done <= result_write_enable;
  end
endmodule

// The transposed form, which needs no delay line and has one adder between registers.
module fir (
  input  logic clock, reset, start,
  output logic done,
  output logic x_read_enable,
  output logic [9:0] x_read_address,
  input  logic [15:0] x_read_data,
  output logic y_write_enable,
  output logic [9:0] y_write_address,
  output logic [31:0] y_write_data
);
  localparam logic [127:0] TAPS =
      {16'd3371, -16'd7717, 16'd22907, 16'd11959, 16'd5531, -16'd2957, 16'd1373, -16'd211};
  logic [4:0] valid;
  logic signed [15:0] x;
  wire [31:0] sums[9];
  sweep #(10, 5) counter (clock, reset, start, x_read_address, valid);
  assign {x_read_enable, y_write_enable, y_write_data, sums[8]} = {valid[0], valid[4], sums[0], 32'd0};
  for (genvar t = 0; t < 8; t++) begin : tap
    logic signed [31:0] product;
    logic [31:0] sum;
    assign sums[t] = sum;
    always_ff @(posedge clock) begin
      product <= x * $signed(TAPS[16*t+:16]);
      sum <= valid[3] ? product + sums[t+1] : '0;
    end
  end
  always_ff @(posedge clock) begin
    x <= x_read_data;
    y_write_address <= valid[4] ? y_write_address + 1'b1 : '0;
    done <= valid[4] & ~valid[3];
  end
endmodule

module cells (
  input  logic clock, reset, start,
  output logic done,
  output logic read_enable,
  output logic [7:0] read_address,
  input  logic [31:0] A_read_data, B_read_data,
  output logic C_write_enable,
  output logic [3:0] C_write_address,
  output logic [31:0] C_write_data
);
  logic [4:0] valid;
  logic [31:0] a, b;
  wire [31:0] totals[16];
  sweep #(8, 5) counter (clock, reset, start, read_address, valid);
  assign {read_enable, C_write_data} = {valid[0], totals[C_write_address]};
  for (genvar n = 0; n < 16; n++) begin : element
    logic signed [15:0] product;
    logic [31:0] total;
    assign totals[n] = total;
    always_ff @(posedge clock) begin
      product <= $signed(a[8*(n/4)+:8]) * $signed(b[8*(n%4)+:8]);
      if (start) total <= '0;
      else if (valid[3]) total <= total + {{16{product[15]}}, product};
    end
  end
  always_ff @(posedge clock) begin
    {a, b} <= {A_read_data, B_read_data};
    C_write_enable <= ~reset & (valid[4] & ~valid[3] | C_write_enable & ~&C_write_address);
    C_write_address <= C_write_enable ? C_write_address + 1'b1 : '0;
    done <= C_write_enable & &C_write_address;
  end
endmodule
