// The surroundings of @TOP@: its memories, the host's ends of its pipes, and checks of its ports.
// Arguments and controls are all in one array of 32-bit words, which a test bench fills and reads.
`ifdef WORDS_IN_CPP
`define LOAD(address) $c32("alluvion_words[", 32'(address), "]")
`define STORE(address, value) $c("alluvion_words[", 32'(address), "] = ", 32'(value), ";")
`define UNKNOWN(value) 1'b0
`else
`define LOAD(address) words[address]
`define STORE(address, value) words[address] = value
`define UNKNOWN(value) (^(value) === 1'bx)
`endif
`ifdef SERVED
`define FAIL(number, text) begin `STORE(COMPLAINT, number); `STORE(PAUSE, 1); end
`else
`define FAIL(number, text) $fatal(1, text);
`endif

module @NAME@ (input logic clock);
  // verilator lint_off WIDTH
  // verilator lint_off MULTIDRIVEN
  // verilator tracing_off
`ifndef WORDS_IN_CPP
  bit [31:0] words[];
  task clear(input int count);
    words = new[count];
  endtask
  task store(input int address, input bit [31:0] value);
    words[address] = value;
  endtask
  function bit [31:0] load(input int address);
    return words[address];
  endfunction
`endif

  logic reset = 1, start = 0, stall = 0, running = 0, was_done = 0, has_run = 0;
  logic [63:0] cycle = 0;
  bit [31:0] random, moved;
  wire done;
  wire may_access = running && !stall && !done;
@DECLARATIONS@
  always @(posedge clock) begin
    start <= 0;
    was_done <= done && !reset;
    if (!reset) begin
      cycle <= start ? 0 : cycle + 1;
      running <= start || running && !done;
      has_run <= 1;
      if (done) begin
        `STORE(CYCLES, cycle[31:0]);
        `STORE(CYCLES + 1, cycle[63:32]);
      end
      if (was_done) `STORE(FINISHED, 1);
      if (was_done || !start && `LOAD(COMMAND) == 0 && cycle[31:0] == `LOAD(LIMIT)) `STORE(PAUSE, 1);
      `STORE(CYCLE, start ? 0 : cycle[31:0] + 1);
    end
@CONTROL@
    if (`LOAD(COMMAND) != 0) begin
      reset <= `LOAD(COMMAND) == RESET;
      start <= `LOAD(COMMAND) == START;
      running <= 0;
      random = `LOAD(SEED);
      `STORE(PAUSE, `LOAD(COMMAND) == RESET);
      `STORE(COMMAND, 0);
    end
  end
@BLOCKS@endmodule
