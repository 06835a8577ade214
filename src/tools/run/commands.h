/* The commands that put programs under fairverbs. They are single-threaded. */
#pragma once

/* Each command gets its own name as argv[0], and returns the exit status. */
int command_env(int argc, char **argv);
int command_run(int argc, char **argv);
