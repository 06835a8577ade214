/* The commands of fairverbs-tools that need no folder of their own. They are single-threaded. */
#pragma once

/* Each command gets its own name as argv[0], and returns the exit status. */
int command_capture(int argc, char **argv);
int command_secret(int argc, char **argv);
