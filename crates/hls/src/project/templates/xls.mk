# Writes test_block.v. XLS_INCLUDES names the directories of xlscc's ac_int.h and of what that needs.
csyn:
	xlscc test_block.cpp --block_from_class TestBlock --block_pb block.pb --defines=__SYNTHESIS__ --include_dirs="$(XLS_INCLUDES)" > test_block.ir
	opt_main test_block.ir@REWRITES@ > test_block.opt.ir
	codegen_main test_block.opt.ir --generator=pipeline --delay_model=sky130 --clock_period_ps=@PICOSECONDS@ --reset=rst $(CODEGEN_FLAGS) --output_verilog_path=test_block.v
