/* The commands of `fairverbs`. Each gets its own name as argv[0], and returns the exit status. */
#pragma once

int command_account(int argc, char **argv);
int command_capture(int argc, char **argv);
int command_counters(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_env(int argc, char **argv);
int command_fault(int argc, char **argv);
int command_net(int argc, char **argv);
int command_qos(int argc, char **argv);
int command_run(int argc, char **argv);
int command_secret(int argc, char **argv);
int command_status(int argc, char **argv);
int command_swap(int argc, char **argv);
int command_swap_export(int argc, char **argv);
int command_swap_serve(int argc, char **argv);
int command_tenant(int argc, char **argv);
int command_top(int argc, char **argv);
