DEVICE ?= @DEVICE@
# A design with host pipes needs a host of your own, which includes kernel.cpp.
HOST ?= testbench.cpp
AC_TYPES =@AC_TYPES@
# Intel's own `ac_int` comes with its FPGA support package, which sets this variable.
SYCL = icpx -fsycl -fintelfpga $(if $(INTELFPGAOCLSDKROOT),-qactypes) -fp-model=precise -ffp-contract=off -fno-strict-aliasing $(INCLUDES) $(AC_TYPES) $(CXXFLAGS) $(HOST)
HARDWARE = -Xstarget=$(DEVICE) -Xsclock=@FREQUENCY@MHz

# Each program checks the design against vectors.txt.
host.sw_emu: kernel.cpp $(HOST)
	$(SYCL) -DFPGA_EMULATOR -o host.sw_emu

host.hw_emu: kernel.cpp $(HOST)
	$(SYCL) -DFPGA_SIMULATOR -Xssimulation $(HARDWARE) -o host.hw_emu

host.hw: kernel.cpp $(HOST)
	$(SYCL) -Xshardware $(HARDWARE) -o host.hw

# Writes report.prj/reports.
csyn:
	$(SYCL) -Xshardware $(HARDWARE) -fsycl-link=early -o report.a
