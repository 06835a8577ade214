/* The files of the tree whose contents change: a port's counters, and an endpoint's GIDs. */
#pragma once

/*
 * Call it when `path`, which may be relative, has been opened for reading as `fd`. If that is such
 * a file, `fd` then reads as its present value. Returns 0, leaving errno as it was, or a negative
 * errno.
 */
int live_file_refresh(const char *path, int fd);
