@SEARCH_PATH@open_project -reset out.prj
set_top @TOP@
add_files kernel.cpp -cflags "-std=@STANDARD@"
add_files -tb testbench.cpp -cflags "-std=@STANDARD@ -DALLUVION_LINKED"
if {[file exists vectors.txt]} { add_files -tb vectors.txt }
open_solution -reset solution1@FLOW@
set_part @PART@
create_clock -period @PERIOD@
@STEPS@exit
