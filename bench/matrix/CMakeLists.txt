add_library(matrix STATIC
    actor.c catalogue.c findings.c husky_file.c journal.c matrix.c scripts.c search.c stage.c trial.c)
target_link_libraries(matrix PUBLIC bench)
