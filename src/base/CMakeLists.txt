add_library(base STATIC
    ethtool.c heap.c histogram.c interval_tree.c log.c self.c stopwatch.c swap_path.c table.c units.c)
