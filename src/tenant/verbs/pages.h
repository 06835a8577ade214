/*
 * Moving a program's pages onto a memfd, under its feet, and back. docs/memory.md has the hazards
 * that shape this. Hold process_lock().
 */
#pragma once

#include "tenant/verbs/maps.h"

struct moved_pages {
    int fd;
    dev_t device;
    ino_t inode;
    void *spare; /* One page of the file. Once that is sealed, writable views can only be copied. */
};

/* Whether, as the process is now, a move can lose no store and cut off no one who pins pages. */
bool pages_may_move(void);

/* Whether a mapping's pages are of the kind that can be moved. */
bool pages_are_movable(const struct mapping *mapping);

/* Whole, movable pages, when pages_may_move(). Returns 0, or a negative errno with nothing changed.
 */
int pages_move(uint64_t address, uint64_t size, struct moved_pages *moved);

/* Makes private again whatever still maps the file, wherever it now is. The engine has let go. */
void pages_restore(struct moved_pages *moved);
