add_library(base STATIC ethtool.c heap.c histogram.c log.c self.c table.c units.c)
