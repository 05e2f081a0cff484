set processor [create_bd_cell -type ip -vlnv xilinx.com:ip:zynq_ultra_ps_e processor]
set control M_AXI_HPM0_FPD
set memory S_AXI_HP0_FPD
set memory_switch CONFIG.PSU__USE__S_AXI_GP2
set_property -dict {
  CONFIG.PSU__USE__M_AXI_GP0 1
  CONFIG.PSU__USE__M_AXI_GP1 0
  CONFIG.PSU__USE__M_AXI_GP2 0
  CONFIG.PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ @FREQUENCY@
} $processor
