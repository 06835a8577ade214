/* Runs a batch of commands of ip, bridge, tc or nft in a network namespace. */
#pragma once

#include <stdio.h>

#include "tools/datapath/namespace.h"

/* In a script, the path of the namespace that is given as `other_netns`. */
#define SCRIPT_OTHER_NETNS "/proc/self/fd/3"

enum script_program {
    SCRIPT_IP,
    SCRIPT_BRIDGE,
    SCRIPT_TC,
    SCRIPT_NFT, /* The whole script is one transaction. */
};

struct script {
    enum script_program program;
    int netns, other_netns;
    FILE *text; /* NULL if the file could not be created. */
};

/* `netns` may be NAMESPACE_HOST. Every script must be passed to script_run(). */
struct script script_begin(enum script_program program, int netns);

/* Adds a line. */
void script_add(struct script *script, const char *format, ...) PRINTF_LIKE(2);

/*
 * Runs the script up to its first error, and frees the script. Unless `output` is NULL, it receives
 * the program's output after success, which the caller frees. Returns 0, or a negative errno with
 * the program's message.
 */
int script_run(struct script *script, char **output, struct reason *reason);
