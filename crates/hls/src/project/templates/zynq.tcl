set processor [create_bd_cell -type ip -vlnv xilinx.com:ip:processing_system7 processor]
apply_bd_automation -rule xilinx.com:bd_rule:processing_system7 -config {make_external "FIXED_IO, DDR"} $processor
set control M_AXI_GP0
set memory S_AXI_HP0
set memory_switch CONFIG.PCW_USE_S_AXI_HP0
set_property CONFIG.PCW_FPGA0_PERIPHERAL_FREQMHZ @FREQUENCY@ $processor
