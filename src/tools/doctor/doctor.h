/* `fairverbs doctor`: checks this host's set-up, and suggests remedies. It is single-threaded. */
#pragma once

/* Gets its own name as argv[0], and returns the exit status. */
int command_doctor(int argc, char **argv);
