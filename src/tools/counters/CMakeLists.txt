add_library(counters_command STATIC analysis.c analysis_real.c analysis_software.c counters.c)
target_link_libraries(counters_command PUBLIC inspect)
