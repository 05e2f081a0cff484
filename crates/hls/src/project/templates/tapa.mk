csyn: build_dir.$(TARGET)/@TOP@.xo

build_dir.$(TARGET)/@TOP@.xo: kernel.cpp
	mkdir -p build_dir.$(TARGET)
	tapa --work-dir work.out compile --top @TOP@ --part-num @PART@ --clock-period @PERIOD@ -f kernel.cpp -o build_dir.$(TARGET)/@TOP@.xo

# With no BITSTREAM it runs TAPA's software simulation, and with an .xo file its RTL simulation.
host: kernel.cpp tapa_host.cpp kernel.h
	tapa g++ -- -ffp-contract=off $(INCLUDES) kernel.cpp tapa_host.cpp -o host
