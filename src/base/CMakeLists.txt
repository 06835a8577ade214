# Only json_text.c needs Jansson. The tenant's libraries never call it, and so do not link Jansson.
add_library(base STATIC
    ethtool.c heap.c histogram.c interval_tree.c json_text.c log.c log_limit.c self.c stopwatch.c
    swap_path.c table.c units.c)
