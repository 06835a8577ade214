add_library(base STATIC heap.c log.c self.c table.c units.c)
