// A stream. What one end does in a cycle, the other sees in the next.
module @NAME@ #(
  parameter int WIDTH = 1,
  parameter int DEPTH = 1
) (
  input  logic clock,
  input  logic clear,
  input  logic put_valid,
  output logic put_ready,
  input  logic [WIDTH-1:0] put_data,
  output logic get_valid,
  input  logic get_ready,
  output logic [WIDTH-1:0] get_data
);
  wire puts = put_valid & put_ready;
  wire gets = get_valid & get_ready;

  generate
    if (DEPTH == 1) begin : single
      assign put_ready = ~get_valid;
      always_ff @(posedge clock) begin
        get_valid <= ~clear & (puts | get_valid & ~gets);
        if (put_ready) get_data <= put_data;
      end
    end else if (DEPTH == 2) begin : double
      logic [WIDTH-1:0] second;
      always_ff @(posedge clock) begin
        get_valid <= ~clear & (put_valid | ~put_ready | get_valid & ~get_ready);
        put_ready <= clear | ~get_valid | get_ready | put_ready & ~put_valid;
        if (put_ready) second <= put_data;
        if (gets | ~get_valid) get_data <= put_ready ? put_data : second;
      end
      wire unused = puts;
    end else begin : ring
      localparam int BITS = $clog2(DEPTH);
      localparam int LAST = DEPTH - 1;
      logic [WIDTH-1:0] items[DEPTH];
      logic [BITS-1:0] head, tail;
      wire [BITS-1:0] after_head = head == LAST[BITS-1:0] ? '0 : head + 1'b1;
      wire [BITS-1:0] after_tail = tail == LAST[BITS-1:0] ? '0 : tail + 1'b1;
      assign get_data = items[head];
      always_ff @(posedge clock) begin
        if (puts) items[tail] <= put_data;
        head <= clear ? '0 : gets ? after_head : head;
        tail <= clear ? '0 : puts ? after_tail : tail;
        get_valid <= ~clear & (puts | get_valid & ~(gets & after_head == tail));
        put_ready <= clear | gets | put_ready & ~(puts & after_tail == head);
      end
    end
  endgenerate
endmodule
