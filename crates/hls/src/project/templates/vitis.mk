build_dir.$(TARGET)/@TOP@.xo: kernel.cpp
	mkdir -p build_dir.$(TARGET)
	$(VPP) --compile --kernel @TOP@ $(INCLUDES) kernel.cpp -o build_dir.$(TARGET)/@TOP@.xo

host: host.cpp kernel.h
	$(CXX) -std=c++17 -O1 -pthread -I"$(XILINX_XRT)/include" -I"$(XILINX_HLS)/include" -I"$(XILINX_VITIS)/include" $(CXXFLAGS) host.cpp -o host -L"$(XILINX_XRT)/lib" -lxrt_coreutil
