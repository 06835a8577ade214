/* `fairverbs enforce`. */
#pragma once

/* Gets its own name as argv[0], and returns the exit status. */
int command_enforce(int argc, char **argv);
