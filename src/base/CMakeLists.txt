add_library(base STATIC ethtool.c heap.c histogram.c log.c self.c stopwatch.c table.c units.c)
