HASH := \#
INCLUDES =@INCLUDES@
OPEN_HEADERS =@OPEN_HEADERS@

.PHONY: csim csyn impl build run

# Checks the design against vectors.txt, with no vendor tool. Contraction would change the bits.
csim:
	$(CXX) -std=c++17 -O1 -ffp-contract=off -fno-strict-aliasing -pthread -Wno-attributes $(INCLUDES) $(OPEN_HEADERS) $(CXXFLAGS) testbench.cpp -o testbench
	./testbench
