/*
 * Reads Husky's configuration file, a JSON object that says where the victim and the attacker run.
 */
#pragma once

#include "bench/matrix/deployment.h"

struct husky_file {
    double alpha; /* Zero: not given. */
    char directory[PATH_MAX];
};

/*
 * Also fills in `deployment`, and marks it as remote. Returns 0, or a negative errno with the key
 * and the cause.
 */
int husky_file_read(const char *path, struct husky_file *file, struct deployment *deployment,
                    struct reason *reason);
