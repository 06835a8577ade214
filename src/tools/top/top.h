/* `fairverbs top`: shows which tenants use each port, and which wait. It is single-threaded. */
#pragma once

/* Gets its own name as argv[0], and returns the exit status. */
int command_top(int argc, char **argv);
