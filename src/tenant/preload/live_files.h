/*
 * The files of the daemon's tree whose contents change: a port's counters and state, and an
 * endpoint's GIDs. The module has no state, and runs on the thread that opens the file.
 */
#pragma once

/*
 * Call after `path`, which may be relative, has been opened for reading as `fd`. If it is such a
 * file, `fd` is replaced by a memfd that holds the present value. Returns 0 with errno unchanged,
 * or a negative errno.
 */
int live_file_refresh(const char *path, int fd);
