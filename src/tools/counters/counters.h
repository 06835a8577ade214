/* `fairverbs counters`: shows each port's raw counters and an analysis. It is single-threaded. */
#pragma once

/* Gets its own name as argv[0], and returns the exit status. */
int command_counters(int argc, char **argv);
