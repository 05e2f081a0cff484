# Joins the synthesised kernel to the processor, and leaves what a board needs in deploy/.
create_project -force system build_vivado -part @PART@
set_property ip_repo_paths out.prj/solution1/impl/ip [current_project]
update_ip_catalog
create_bd_design system
set kernel [create_bd_cell -type ip -vlnv xilinx.com:hls:@TOP@:1.0 @INSTANCE@]
