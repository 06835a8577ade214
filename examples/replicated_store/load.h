/* A load that measures the store and checks its answers. */
#pragma once

#define MAX_WRITERS 256

/*
 * Keeps one PUT under way for each writer, for a short warm-up and then for `seconds`. Prints the
 * results as a line of JSON, or exits with 1 if the store loses a PUT or stops serving.
 */
void load_run(unsigned writers, double seconds);
