proc join_ports {master slave unconnected} {
  apply_bd_automation -rule xilinx.com:bd_rule:axi4 -config [list Master $master Slave $slave intc_ip Auto] [get_bd_intf_pins $unconnected]
}
join_ports /processor/$control /@INSTANCE@/s_axi_control /@INSTANCE@/s_axi_control
set unconnected /processor/$memory
foreach master [get_bd_intf_pins -quiet /@INSTANCE@/m_axi_*] {
  set_property $memory_switch 1 $processor
  join_ports $master /processor/$memory [expr {$unconnected eq "" ? $master : $unconnected}]
  set unconnected ""
}
assign_bd_address
validate_bd_design
save_bd_design

add_files [make_wrapper -files [get_files system.bd] -top]
set_property top system_wrapper [current_fileset]
launch_runs impl_1 -to_step write_bitstream
wait_on_run impl_1

file mkdir deploy
file copy -force build_vivado/system.runs/impl_1/system_wrapper.bit deploy/@TOP@.bit
file copy -force [lindex [glob build_vivado/system.*/sources_1/bd/system/hw_handoff/system.hwh] 0] deploy/@TOP@.hwh
file copy -force deploy.py deploy
