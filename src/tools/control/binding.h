/* `fairverbs tenant bind` and `unbind`. Both work on the daemon's folder, and need no daemon. */
#pragma once

#include "ipc/folder.h"
#include "tools/control/terms_command.h"

/*
 * For a program that writes the files itself. Returns the subfolder, locked until it is closed, or
 * a negative errno with the cause.
 */
int binding_lock_folder(enum folder_use use, struct reason *reason);
uint64_t binding_new_id(void);

/* Each returns 0, or a negative errno with the cause. */
int binding_add(const struct terms_options *options, struct reason *reason);
int binding_remove(const struct terms_options *options, struct reason *reason);
