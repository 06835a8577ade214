/*
 * Reads /proc, and the process's own memory. These functions run inside the program's calls of
 * munmap() and free(), on any thread, so they allocate nothing and are not cancellation points.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

struct proc_file {
    int fd;
    uint32_t next, end;   /* The unread part of `buffer`. */
    bool is_in_long_line; /* The last line was cut short, and its remainder is to be skipped. */
    char buffer[1024];
};

/* `folder` is as for openat(). Returns false if the file cannot be read, with nothing to close. */
bool proc_open(struct proc_file *file, int folder, const char *path);
void proc_close(struct proc_file *file);

/*
 * Returns the next line without its newline, or NULL at the end. A long line is cut short. The text
 * is valid until the next call.
 */
char *proc_next_line(struct proc_file *file);

/* If the line is `label` and then a decimal number, stores the number and returns true. */
bool proc_parse_field(const char *line, const char *label, uint64_t *value);

/*
 * Calls `test` for each entry of a folder until it returns true. Returns whether it did, or true if
 * the folder cannot be read.
 */
bool proc_any_entry(const char *path, bool (*test)(int folder, const char *name, void *argument),
                    void *argument);

/* Copies the process's own memory by a system call, which fails where the CPU would fault. */
bool proc_read_memory(void *to, uint64_t address, uint64_t size);

/*
 * Copies pieces of this process's memory to one buffer, and returns how many bytes it copied. A bad
 * address ends the copy, and raises no signal. The function is no cancellation point.
 */
size_t proc_gather(const struct iovec *pieces, uint32_t count, struct iovec to);

/*
 * If `keeps` is true, opens the spare descriptors that are missing. Otherwise closes them all. When
 * a file in /proc cannot be opened because of RLIMIT_NOFILE, this module closes a spare descriptor
 * and tries again. Hold process_lock().
 */
void proc_keep_spare_descriptors(bool keeps);
