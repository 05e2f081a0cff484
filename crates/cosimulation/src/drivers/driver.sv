// Serves the requests of driver.rs under Icarus Verilog. No design's module has a name that ends in `_`.
module driver_;
  localparam int INPUT = 32'h8000_0000, OUTPUT = 32'h8000_0001;
  logic clock = 0;
  logic [31:0] verb, address, count, word;
  `HARNESS harness (.clock(clock));

  task receive(output logic [31:0] value);
    logic [31:0] bytes;
    if ($fread(bytes, INPUT) != 4) $finish(0);
    value = {bytes[7:0], bytes[15:8], bytes[23:16], bytes[31:24]};
  endtask

  initial begin
`ifdef WAVES
    $dumpfile("waves.vcd");
    $dumpvars(0, harness.dut);
`endif
    $display("alluvion is ready");
    forever begin
      $fflush(OUTPUT);
      receive(verb);
      receive(address);
      receive(count);
      case (verb)
        1: harness.clear(count);
        2: repeat (count) begin
          receive(word);
          harness.store(address++, word);
        end
        3: repeat (count) $fwrite(OUTPUT, "%u", harness.load(address++));
        4: begin
          harness.store(0, 0);
          while (harness.load(0) == 0) begin
            #1 clock = 1;
            #1 clock = 0;
          end
`ifdef WAVES
          #1 $dumpflush;
`endif
        end
        default: $finish(0);
      endcase
    end
  end
endmodule
