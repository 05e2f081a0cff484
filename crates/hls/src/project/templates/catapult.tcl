@DIRECTORIES@options set /Input/CppStandard c++11
project new -name out
solution file add kernel.cpp -type C++
solution file add testbench.cpp -type C++ -exclude true -args -DALLUVION_LINKED
go analyze
directive set -DESIGN_HIERARCHY @TOP@
go compile
solution library add @LIBRARY@ -- -rtlsyntool DesignCompiler
solution library add ccs_sample_mem
solution library add ccs_sample_rom
go libraries
directive set -CLOCKS {clk {-CLOCK_PERIOD @PERIOD@}}
go assembly
@DEPTHS@go extract
exit
