build_dir.$(TARGET)/@TOP@.xo: kernel.cpp
	mkdir -p build_dir.$(TARGET)
	$(VPP) --compile --kernel @TOP@ --hls.clock @HERTZ@:@TOP@ -I. $(INCLUDES) kernel.cpp -o build_dir.$(TARGET)/@TOP@.xo

# AMD's installation, or else Debian's package.
XRT = $(if $(XILINX_XRT),-I"$(XILINX_XRT)/include" -L"$(XILINX_XRT)/lib",-I/usr/include/xrt)

host: host.cpp kernel.h
	$(CXX) -std=c++17 -O1 -pthread $(XRT) -I"$(XILINX_HLS)/include" -I"$(XILINX_VITIS)/include" $(CXXFLAGS) host.cpp -o host -lxrt_coreutil
