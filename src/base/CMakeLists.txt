# Only json_text.c needs Jansson. The tenant's libraries never call it, and so do not link Jansson.
add_library(base STATIC
    os/ethtool.c heap.c histogram.c interval_tree.c json_text.c log.c log_limit.c os/self.c stopwatch.c
    os/memory_reserve.c os/output_relay.c os/supervisor.c os/swap_path.c table.c units.c)
