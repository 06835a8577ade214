#pragma once

/*
 * Finds a function in the libraries that the program started with, other than this one, and prefers
 * those that follow it. It reads the symbol tables itself, and so can find the real dlsym().
 */
void *link_map_find(const char *name);
