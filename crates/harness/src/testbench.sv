// Makes the call in vectors.txt, and checks what the design writes against what the CPU wrote.
//   iverilog -g2012 -f testbench.f -o testbench.vvp && vvp testbench.vvp [+waves] [+limit=CYCLES]
module @NAME@;
  logic clock = 0;
  logic [31:0] word;
  logic [8*80-1:0] notice;
  int vectors, limit, wrong = 0;
  @HARNESS@ harness (.clock(clock));

  task next_word;
    if ($fscanf(vectors, "%h", word) != 1) $fatal(1, "vectors.txt is cut short");
  endtask

  task fill(input int start, input int count);
    for (int n = 0; n < count; n++) begin
      next_word;
      harness.store(start + n, word);
    end
  endtask

  task check(input int argument, input int start, input int count);
    for (int n = 0; n < count; n++) begin
      next_word;
      if (harness.load(start + n) != word) begin
        wrong++;
        if (wrong <= 10)
          $display("argument %0d, word %0d: %h, not %h", argument, n, harness.load(start + n), word);
      end
    end
  endtask

  initial begin
    if ($test$plusargs("waves")) begin
      $dumpfile("waves.vcd");
      $dumpvars(0, harness.dut);
    end
    if (!$value$plusargs("limit=%d", limit)) limit = 100_000_000;
    vectors = $fopen("vectors.txt", "r");
    if (vectors == 0 || $fgets(notice, vectors) == 0) $fatal(1, "cannot read vectors.txt");
    harness.clear(@WORDS@);
@LOADS@    harness.store(harness.LIMIT, limit);
    harness.store(harness.COMMAND, harness.START);
    while (harness.load(harness.PAUSE) == 0) begin
      #1 clock = 1;
      #1 clock = 0;
    end
    if (harness.load(harness.FINISHED) == 0) $fatal(1, "FAILED: not done after %0d cycles", limit);
@CHECKS@    if (wrong != 0) $fatal(1, "FAILED: %0d words differ", wrong);
    $display("PASSED in %0d cycles", harness.load(harness.CYCLES));
    $finish(0);
  end
endmodule
