// A stream. What one end does in a cycle, the other sees in the next.
module @NAME@ #(
  parameter int WIDTH = 1,
  parameter int DEPTH = 1,
  parameter bit IN_BLOCK = 0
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
      // Each pointer has its next value ready, so that the flags need no adder.
      logic [BITS-1:0] head, tail, after_head, after_tail;
      wire is_last = after_head == tail;
      always_ff @(posedge clock) begin
        if (clear | gets) begin
          head <= clear ? '0 : after_head;
          after_head <= clear ? BITS'(1) : after_head == LAST[BITS-1:0] ? '0 : after_head + 1'b1;
        end
        if (clear | puts) begin
          tail <= clear ? '0 : after_tail;
          after_tail <= clear ? BITS'(1) : after_tail == LAST[BITS-1:0] ? '0 : after_tail + 1'b1;
        end
        get_valid <= ~clear & (puts | get_valid & ~(gets & is_last));
        put_ready <= clear | gets | put_ready & ~(puts & after_tail == head);
      end
      if (IN_BLOCK) begin : large_ring
        // A get reads the next item ahead. One that arrives too late for that goes round the memory.
        (* no_rw_check@BLOCK_STYLE@ *) logic [WIDTH-1:0] items[DEPTH];
        logic [WIDTH-1:0] stored, direct;
        logic is_direct;
        assign get_data = is_direct ? direct : stored;
        always_ff @(posedge clock) begin
          if (puts) items[tail] <= put_data;
          if (gets) stored <= items[after_head];
          if (get_ready | ~get_valid) begin
            direct <= put_data;
            is_direct <= ~get_valid | is_last;
          end
        end
      end else begin : small_ring
        @SMALL_STYLE@logic [WIDTH-1:0] items[DEPTH];
        assign get_data = items[head];
        always_ff @(posedge clock) if (puts) items[tail] <= put_data;
      end
    end
  endgenerate
endmodule
