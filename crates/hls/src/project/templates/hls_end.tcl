open_solution -reset solution1@FLOW@
set_part @PART@
create_clock -period @PERIOD@
@STEPS@exit
