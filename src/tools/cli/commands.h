/* The commands of `fairverbs`. Each gets its own name as argv[0], and returns the exit status. */
#pragma once

int command_run(int argc, char **argv);
