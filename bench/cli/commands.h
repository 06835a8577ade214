/* The commands of fairverbs-bench. Each gets its own name as argv[0], and returns the exit status.
 */
#pragma once

int command_bench(int argc, char **argv);
int command_demo(int argc, char **argv);
