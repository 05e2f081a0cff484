add_files -tb testbench.cpp -cflags "-std=@STANDARD@ -DALLUVION_LINKED"
if {[file exists vectors.txt]} { add_files -tb vectors.txt }
