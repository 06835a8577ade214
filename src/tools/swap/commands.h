/* `fairverbs swap`, and its two subcommands that start a long-running process. */
#pragma once

/* Each command gets its own name as argv[0], and returns the exit status. */
int command_swap(int argc, char **argv);
int command_swap_export(int argc, char **argv);
int command_swap_serve(int argc, char **argv);
