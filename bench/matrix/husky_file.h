/* Husky's configuration: a JSON object that says where the victim and the attacker run. */
#pragma once

#include "bench/matrix/deployment.h"

struct husky_file {
    double alpha; /* Zero: not given. */
    char directory[PATH_MAX];
};

/* Fills in the stage's parties too. Returns 0, or a negative errno with the key and the cause. */
int husky_file_read(const char *path, struct husky_file *file, struct deployment *deployment,
                    struct reason *reason);
