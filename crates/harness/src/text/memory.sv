// The memory behind one port. `bus/timing.rs` in the hardware compiler has the same rule. With random stalls, each
// channel also hesitates.
logic [@BITS@-1:0] @M@_data;
// Bursts that wait for their beats, in rings: the address, the beats less one, and the cycle of the first.
logic [63:0] @M@_read_at[RING], @M@_read_from[RING], @M@_write_at[RING], @M@_answer_at[RING];
logic [7:0] @M@_read_length[RING], @M@_write_length[RING];
bit [RING_BITS-1:0] @M@_read_head, @M@_read_tail, @M@_write_head, @M@_write_tail, @M@_answer_head, @M@_answer_tail;
bit [63:0] @M@_read_next, @M@_write_next, @M@_address;
int @M@_read_beat, @M@_write_beat, @M@_read_debt, @M@_write_debt;
bit [31:0] @M@_random, @M@_word;
bit [4:0] @M@_hesitates;
always @(posedge clock) begin
  if (reset || start) begin
    {@M@_read_head, @M@_read_tail, @M@_write_head, @M@_write_tail, @M@_answer_head, @M@_answer_tail} = 0;
    {@M@_read_next, @M@_write_next, @M@_read_beat, @M@_write_beat, @M@_read_debt, @M@_write_debt} = 0;
    @M@_random = `LOAD(SEED) + 2 * @NUMBER@;
    {@P@_rvalid, @P@_wready, @P@_bvalid} <= 0;
    {@P@_arready, @P@_awready} <= 2'b11;
  end else if (running) begin
    @M@_hesitates = 0;
    if (`LOAD(CHANCE) != 0 && `LOAD(WATCH) == 0)
      for (int each = 0; each < 5; each++) begin
        @M@_random ^= @M@_random << 13; @M@_random ^= @M@_random >> 17; @M@_random ^= @M@_random << 5;
        @M@_hesitates[each] = @M@_random < `LOAD(CHANCE);
      end
@CHECKS@
    if (@P@_arvalid && @P@_arready) begin
      @M@_read_at[@M@_read_tail] = @P@_araddr;
      @M@_read_length[@M@_read_tail] = @P@_arlen;
      @M@_read_from[@M@_read_tail] = cycle + LATENCY;
      @M@_read_tail++;
    end
    if (@P@_rvalid && @P@_rready) begin
      @M@_read_debt += IDLE;
      @M@_read_next = cycle + 1 + @M@_read_debt / BEATS;
      @M@_read_debt %= BEATS;
      @M@_read_beat = @P@_rlast ? 0 : @M@_read_beat + 1;
      if (@P@_rlast) @M@_read_head++;
    end
    if (!@P@_rvalid || @P@_rready) begin
      @P@_rvalid <= 0;
      if (@M@_read_head != @M@_read_tail && !@M@_hesitates[0] && cycle + 1 >= @M@_read_next
          && cycle + 1 >= @M@_read_from[@M@_read_head]) begin
        @M@_address = @M@_read_at[@M@_read_head] / 4 + @M@_read_beat * @WORDS@;
        for (int each = 0; each < @WORDS@; each++) @M@_data[32*each+:32] = `LOAD(@M@_address + each);
        @P@_rdata <= @M@_data;
        @P@_rlast <= @M@_read_beat == @M@_read_length[@M@_read_head];
        @P@_rvalid <= 1;
      end
    end

    if (@P@_wvalid && @P@_wready) begin
      @M@_address = @M@_write_at[@M@_write_head] / 4 + @M@_write_beat * @WORDS@;
      for (int each = 0; each < @WORDS@; each++) begin
        @M@_word = `LOAD(@M@_address + each);
        for (int lane = 0; lane < 4; lane++)
          if (@P@_wstrb[4*each+lane]) @M@_word[8*lane+:8] = @P@_wdata[32*each+8*lane+:8];
        `STORE(@M@_address + each, @M@_word);
      end
      @M@_write_debt += IDLE;
      @M@_write_next = cycle + 1 + @M@_write_debt / BEATS + (@P@_wlast ? WRITE_BURST : 0);
      @M@_write_debt %= BEATS;
      @M@_write_beat = @P@_wlast ? 0 : @M@_write_beat + 1;
      if (@P@_wlast) begin
        @M@_write_head++;
        @M@_answer_at[@M@_answer_tail] = cycle + WRITE_LATENCY;
        @M@_answer_tail++;
      end
    end
    if (@P@_awvalid && @P@_awready) begin
      @M@_write_at[@M@_write_tail] = @P@_awaddr;
      @M@_write_length[@M@_write_tail] = @P@_awlen;
      @M@_write_tail++;
    end
    if (@P@_bvalid && @P@_bready) @M@_answer_head++;
    if (!@P@_bvalid || @P@_bready)
      @P@_bvalid <= @M@_answer_head != @M@_answer_tail && !@M@_hesitates[1] && cycle + 1 >= @M@_answer_at[@M@_answer_head];
    @P@_wready <= @M@_write_head != @M@_write_tail && !@M@_hesitates[2] && cycle + 1 >= @M@_write_next;
    {@P@_arready, @P@_awready} <= ~@M@_hesitates[4:3];
  end
end
