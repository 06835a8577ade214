/* The files of sysfs/sysfs.h. The caller holds the folder's lock. */
#pragma once

#include "abi/protocol.h"
#include "ipc/folder.h"

/* Replaces a dead daemon's tree. Returns 0 or a negative errno. Call it before threads start. */
int sysfs_tree_create(const struct folder *folder, const struct device_description *devices,
                      uint32_t count, struct reason *reason);

void sysfs_tree_remove(const struct folder *folder);
