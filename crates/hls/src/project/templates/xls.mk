# XLS_HOME is a checkout of XLS. For `xls_int.h` it must hold one of hlslibs/ac_types, as ac_datatypes.
XLS_INCLUDES ?= $(XLS_HOME)/xls/contrib/xlscc/synth_only,$(XLS_HOME)

# Writes test_block.v.
csyn:
	xlscc test_block.cpp --block_from_class TestBlock --block_pb block.pb --defines=__SYNTHESIS__ --include_dirs="$(XLS_INCLUDES)" > test_block.ir
	opt_main test_block.ir@REWRITES@ > test_block.opt.ir
	codegen_main test_block.opt.ir --generator=pipeline --delay_model=sky130 --clock_period_ps=@PICOSECONDS@ --reset=rst@RAMS@ $(CODEGEN_FLAGS) --output_verilog_path=test_block.v
