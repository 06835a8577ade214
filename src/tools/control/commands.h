/* The commands that query or change the running daemon. They are single-threaded. */
#pragma once

/* Each command gets its own name as argv[0], and returns the exit status. */
int command_account(int argc, char **argv);
int command_fault(int argc, char **argv);
int command_net(int argc, char **argv);
int command_qos(int argc, char **argv);
int command_status(int argc, char **argv);
int command_tenant(int argc, char **argv);
