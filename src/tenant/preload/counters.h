/* The files of the tree whose contents change: a port's counters. */
#pragma once

/*
 * Call it when `path`, which may be relative, has been opened for reading as `fd`. If that is a
 * counter, `fd` then reads as its present value. Returns 0, leaving errno as it was, or a negative
 * errno.
 */
int counters_refresh(const char *path, int fd);
