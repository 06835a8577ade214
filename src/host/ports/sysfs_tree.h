/*
 * Writes the files that stand in for /sys and /dev/infiniband for the software devices, in the
 * daemon's folder. sysfs/sysfs.h has the layout. The daemon must hold the folder's lock file.
 */
#pragma once

#include "abi/protocol.h"
#include "ipc/folder.h"

/*
 * Replaces any tree that a dead daemon has left. Returns 0, or a negative errno with the cause.
 * Call this before other threads start, because it changes the umask.
 */
int sysfs_tree_create(const struct folder *folder, const struct device_description *devices,
                      uint32_t count, struct reason *reason);

void sysfs_tree_remove(const struct folder *folder);
