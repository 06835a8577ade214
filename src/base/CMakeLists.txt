add_library(base STATIC heap.c log.c table.c units.c)
