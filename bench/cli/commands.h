/*
 * The commands of fairverbs-bench. Each gets its own name as argv[0], and returns the exit status.
 */
#pragma once

int command_bench(int argc, char **argv);
int command_demo(int argc, char **argv);

/* The suites of `fairverbs bench`. */
int command_bench_device(int argc, char **argv);
int command_bench_sharing(int argc, char **argv);
int command_bench_rpc(int argc, char **argv);
int command_bench_rma(int argc, char **argv);
int command_bench_swap(int argc, char **argv);
int command_bench_isolation(int argc, char **argv);
int command_bench_load(int argc, char **argv);
int command_bench_qp_scale(int argc, char **argv);
