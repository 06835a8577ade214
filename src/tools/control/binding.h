/* `fairverbs tenant bind` and `unbind`. Both work on the daemon's folder, and need no daemon. */
#pragma once

#include "tools/control/terms_command.h"

/* Each returns 0, or a negative errno with the cause. */
int binding_add(const struct terms_options *options, struct reason *reason);
int binding_remove(const struct terms_options *options, struct reason *reason);
