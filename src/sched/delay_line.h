/*
 * Delays the entries of a queue by a fixed time, in order, without storing a time for each entry.
 * The entries are named by a free-running index. The line keeps a few marks, each of which releases
 * all the entries before an index. No entry is released early, and none is released more than a
 * sixteenth of the delay late.
 *
 * The caller serialises access and passes in the time.
 */
#pragma once

#include "base/clock.h"
#include "base/util.h"

#define DELAY_LINE_STEPS 16
/* Marks are at least a step apart, and none is due later than the delay and one step from now. */
#define DELAY_LINE_MARKS (DELAY_LINE_STEPS + 2)

/* Zeroed memory is an empty line whose next index is zero. */
struct delay_line {
    uint32_t entered;  /* The first entry that has not entered the line. */
    uint32_t released; /* The first entry that has not left the line. */
    uint32_t first_mark, mark_count;
    uint32_t ends[DELAY_LINE_MARKS];
    uint64_t due_ns[DELAY_LINE_MARKS];
};

/* Releases the entries that are due. Returns the first index that has not been released. */
static inline uint32_t delay_line_advance(struct delay_line *line, uint64_t now_ns)
{
    while (line->mark_count && line->due_ns[line->first_mark] <= now_ns) {
        line->released = line->ends[line->first_mark];
        line->first_mark = (line->first_mark + 1) % DELAY_LINE_MARKS;
        line->mark_count--;
    }
    return line->released;
}

/*
 * Enters the entries before `end`, which is not before `entered`. They are released at `due_ns`, or
 * with the entries before them if that is later. `delay_ns` is the same in each call on a line, and
 * `due_ns` is at most `delay_ns` after `now_ns`.
 */
static inline void delay_line_enter(struct delay_line *line, uint32_t end, uint64_t due_ns,
                                    uint64_t delay_ns, uint64_t now_ns)
{
    delay_line_advance(line, now_ns);
    line->entered = end;
    if (line->mark_count) {
        uint32_t last = (line->first_mark + line->mark_count - 1) % DELAY_LINE_MARKS;
        uint64_t step_ns = (delay_ns + DELAY_LINE_STEPS - 1) / DELAY_LINE_STEPS;

        if (due_ns <= line->due_ns[last]) {
            line->ends[last] = end;
            return;
        }
        due_ns = max_u64(due_ns, line->due_ns[last] + step_ns);
    }

    uint32_t next = (line->first_mark + line->mark_count++) % DELAY_LINE_MARKS;
    line->ends[next] = end;
    line->due_ns[next] = due_ns;
}

/* Returns when the next entry is due, or NEVER if the line is empty. */
static inline uint64_t delay_line_next_ns(const struct delay_line *line)
{
    return line->mark_count ? line->due_ns[line->first_mark] : NEVER;
}
