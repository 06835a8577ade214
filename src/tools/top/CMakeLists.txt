add_library(top_command STATIC screen.c top.c top_table.c top_table_output.c)
target_link_libraries(top_command PUBLIC inspect PRIVATE PkgConfig::NCURSES)
