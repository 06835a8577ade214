add_library(matrix STATIC
    catalogue.c deployment.c husky_file.c journal.c load_process.c matrix.c measure.c scripts.c
    search.c verdicts.c)
target_link_libraries(matrix PUBLIC bench_harness load)
