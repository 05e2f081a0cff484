// The function relay.
module relay (
  input  logic clock,
  input  logic reset,
  input  logic start,
  output logic done,
  output logic A_read_enable,
  output logic [1:0] A_read_address,
  input  logic [7:0] A_read_data,
  output logic B_write_enable,
  output logic [1:0] B_write_address,
  output logic [7:0] B_write_data
);
  logic link_put_valid;
  logic link_put_ready;
  logic [7:0] link_put_data;
  logic link_get_ready;
  logic link_get_valid;
  logic [7:0] link_get_data;

  // step0: straight code
  // At streams.mlir:18: %0 = allo.stream_construct()
  logic step0_enter;
  logic step0_valid;
  logic step0_advance;

  // The control of step0
  // At streams.mlir:18: %0 = allo.stream_construct()
  assign step0_advance = step0_valid;
  wire step0_finish = step0_advance;
  always_ff @(posedge clock) begin
    step0_valid <= reset ? 1'b0 : step0_enter;
  end

  // step1: kernels, all at once
  // At streams.mlir:19: call @send_0(%0, %arg0)
  logic step1_enter;
  logic step1_valid;
  logic step1_advance;

  // The control of step1
  // At streams.mlir:19: call @send_0(%0, %arg0)
  logic send_0_done;
  logic send_0_A_read_enable;
  logic [1:0] send_0_A_read_address;
  relay_send_0 send_0_instance (
    .clock(clock),
    .reset(reset),
    .start(step1_enter),
    .done(send_0_done),
    .A_read_enable(send_0_A_read_enable),
    .A_read_address(send_0_A_read_address),
    .A_read_data(A_read_data),
    .link_put_valid(link_put_valid),
    .link_put_ready(link_put_ready),
    .link_put_data(link_put_data)
  );
  logic send_0_finished;
  logic receive_0_done;
  logic receive_0_B_write_enable;
  logic [1:0] receive_0_B_write_address;
  logic [7:0] receive_0_B_write_data;
  relay_receive_0 receive_0_instance (
    .clock(clock),
    .reset(reset),
    .start(step1_enter),
    .done(receive_0_done),
    .B_write_enable(receive_0_B_write_enable),
    .B_write_address(receive_0_B_write_address),
    .B_write_data(receive_0_B_write_data),
    .link_get_ready(link_get_ready),
    .link_get_valid(link_get_valid),
    .link_get_data(link_get_data)
  );
  logic receive_0_finished;
  wire step1_all_finished = (send_0_finished | send_0_done) & (receive_0_finished | receive_0_done);
  assign step1_advance = step1_valid & step1_all_finished;
  wire step1_finish = step1_advance;
  always_ff @(posedge clock) begin
    send_0_finished <= ~step1_enter & (send_0_finished | send_0_done);
    receive_0_finished <= ~step1_enter & (receive_0_finished | receive_0_done);
    step1_valid <= reset ? 1'b0 : step1_enter | step1_valid & ~step1_advance;
  end

  // From step to step
  assign step0_enter = start;
  assign step1_enter = step0_finish;
  always_ff @(posedge clock) begin
    done <= ~reset & step1_finish;
  end

  // Memories and variables
  assign A_read_enable = send_0_A_read_enable;
  assign A_read_address = send_0_A_read_address;
  assign B_write_enable = receive_0_B_write_enable;
  assign B_write_address = receive_0_B_write_address;
  assign B_write_data = receive_0_B_write_data;

  // Streams
  // At streams.mlir:18: %0 = allo.stream_construct()
  relay_queue #(.WIDTH(8), .DEPTH(2)) link_instance (
    .clock(clock),
    .clear(reset | start),
    .put_valid(link_put_valid),
    .put_ready(link_put_ready),
    .put_data(link_put_data),
    .get_ready(link_get_ready),
    .get_valid(link_get_valid),
    .get_data(link_get_data)
  );
endmodule

// The function send_0.
module relay_send_0 (
  input  logic clock,
  input  logic reset,
  input  logic start,
  output logic done,
  output logic A_read_enable,
  output logic [1:0] A_read_address,
  input  logic [7:0] A_read_data,
  output logic link_put_valid,
  input  logic link_put_ready,
  output logic [7:0] link_put_data
);
  logic [1:0] n;

  // step0: straight code
  // At streams.mlir:4: affine.for %arg2 = 0 to 4
  logic step0_enter;
  logic step0_valid;
  logic step0_advance;

  // The control of step0
  // At streams.mlir:4: affine.for %arg2 = 0 to 4
  assign step0_advance = step0_valid;
  wire step0_finish = step0_advance;
  always_ff @(posedge clock) begin
    step0_valid <= reset ? 1'b0 : step0_enter;
  end

  // step1: depth 2, initiation interval 1, for the loop over n
  // At streams.mlir:4: affine.for %arg2 = 0 to 4
  logic step1_enter;
  logic [1:0] step1_valid;
  logic [1:0] step1_advance;
  wire [1:0] sum = n + 2'd1;
  wire is_equal = n == 2'd3;
  wire opposite = ~is_equal;
  // At streams.mlir:6: allo.stream_put(%arg0, %0) : !allo.stream<i8, 2> contains i8
  logic link_put_turn;
  wire link_put_tries = link_put_turn;

  // The control of step1
  // At streams.mlir:4: affine.for %arg2 = 0 to 4
  assign link_put_turn = step1_valid[1];
  wire step1_moves1 = link_put_turn & link_put_ready;
  wire step1_moves0 = step1_valid[0] & (~step1_valid[1] | step1_moves1);
  assign step1_advance = {step1_moves1, step1_moves0};
  wire step1_finish = step1_advance[1] & ~(|step1_valid[0]);
  always_ff @(posedge clock) begin
    step1_valid <= reset ? 2'd0 : {step1_advance[0], step1_enter | step1_advance[0] & opposite} |
      step1_valid & ~step1_advance;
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
  always_ff @(posedge clock) begin
    if (step0_advance | step1_advance[0]) n <= step0_valid ? 2'd0 : sum;
  end

  // Streams
  assign link_put_valid = link_put_tries;
  assign link_put_data = A_read_data;
endmodule

// The function receive_0.
module relay_receive_0 (
  input  logic clock,
  input  logic reset,
  input  logic start,
  output logic done,
  output logic B_write_enable,
  output logic [1:0] B_write_address,
  output logic [7:0] B_write_data,
  output logic link_get_ready,
  input  logic link_get_valid,
  input  logic [7:0] link_get_data
);
  logic [1:0] n;

  // step0: straight code
  // At streams.mlir:11: affine.for %arg2 = 0 to 4
  logic step0_enter;
  logic step0_valid;
  logic step0_advance;

  // The control of step0
  // At streams.mlir:11: affine.for %arg2 = 0 to 4
  assign step0_advance = step0_valid;
  wire step0_finish = step0_advance;
  always_ff @(posedge clock) begin
    step0_valid <= reset ? 1'b0 : step0_enter;
  end

  // step1: depth 2, initiation interval 1, for the loop over n
  // At streams.mlir:11: affine.for %arg2 = 0 to 4
  logic step1_enter;
  logic [1:0] step1_valid;
  logic [1:0] step1_advance;
  wire [1:0] sum = n + 2'd1;
  wire is_equal = n == 2'd3;
  wire opposite = ~is_equal;
  // At streams.mlir:12: %0 = allo.stream_get(%arg1)
  logic link_get_turn;
  wire link_get_tries = link_get_turn;
  logic [7:0] B_next;
  // At streams.mlir:13: affine.store %0, %arg0[%arg2]
  logic [1:0] n_at1;
  always_ff @(posedge clock) begin
    if (step1_advance[0]) n_at1 <= n;
    if (link_get_tries) B_next <= link_get_data;
  end

  // The control of step1
  // At streams.mlir:11: affine.for %arg2 = 0 to 4
  assign link_get_turn = step1_valid[0];
  wire step1_moves0 = link_get_turn & link_get_valid;
  assign step1_advance = {step1_valid[1], step1_moves0};
  wire step1_finish = step1_advance[1] & ~(|step1_valid[0]);
  always_ff @(posedge clock) begin
    step1_valid <= reset ? 2'd0 : {step1_advance[0], step1_enter | step1_advance[0] & opposite} |
      step1_valid & ~step1_advance;
  end

  // From step to step
  assign step0_enter = start;
  assign step1_enter = step0_finish;
  always_ff @(posedge clock) begin
    done <= ~reset & step1_finish;
  end

  // Memories and variables
  assign B_write_enable = step1_advance[1];
  assign B_write_address = n_at1;
  assign B_write_data = B_next;
  always_ff @(posedge clock) begin
    if (step0_advance | step1_advance[0]) n <= step0_valid ? 2'd0 : sum;
  end

  // Streams
  assign link_get_ready = link_get_tries;
endmodule

/*
           lookup tables  flip flops  multipliers  block rams  memory bits
relay                  5           5            0           0            0
send_0                 8           6            0           0            0
receive_0              8          16            0           0            0
streams               13          18            0           0           16
total                 34          45            0           0           16
*/
