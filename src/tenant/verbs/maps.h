/* What /proc says of this process's memory and threads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

struct mapping {
    uint64_t start, end;
    uint64_t file_offset;
    dev_t device;
    ino_t inode; /* Zero for anonymous memory. */
    int protection;
    bool is_shared;
    const char *name; /* Good until the next mapping is read. */
};

struct maps {
    FILE *file;
    char *line;
    size_t capacity;
    char name[256];
};

/* Returns false if /proc cannot be read; there is then nothing to close. */
bool maps_open(struct maps *maps);

/* In order of address. Returns false after the last. */
bool maps_next(struct maps *maps, struct mapping *mapping);

/* The first that ends above `address`, which must not be lower than in the call before. */
bool maps_find(struct maps *maps, uint64_t address, struct mapping *mapping);
void maps_close(struct maps *maps);

struct process_status {
    uint64_t threads;
    uint64_t pinned_kib;
};

bool process_status_read(struct process_status *status);
