# `make run TARGET=hw_emu PLATFORM=...` builds for sw_emu, hw_emu or hw, and checks the result.
TARGET ?= hw_emu
PLATFORM ?= $(XDEVICE)
BINARY = build_dir.$(TARGET)/@TOP@.xclbin
VPP = v++ --target $(TARGET) --platform "$(PLATFORM)" --temp_dir build_dir.$(TARGET)/temporary

build: host $(BINARY)
	emconfigutil --platform "$(PLATFORM)"

run: build
	$(if $(filter hw,$(TARGET)),,XCL_EMULATION_MODE=$(TARGET)) BITSTREAM=$(BINARY) ./host

$(BINARY): build_dir.$(TARGET)/@TOP@.xo @TOP@.cfg
	$(VPP) --link --kernel_frequency @FREQUENCY@ --config @TOP@.cfg $< -o $(BINARY)
