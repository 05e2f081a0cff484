@SEARCH_PATH@open_project -reset out.prj
set_top @TOP@
add_files kernel.cpp -cflags "-std=@STANDARD@"
