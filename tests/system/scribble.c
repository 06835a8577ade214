#include "scribble.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "unit/random.h"
#include "verbs/fixture/harness.h"

#define PASSES 10
/* The engine gets time to act on each pass. */
#define PAUSE_NS (5 * MILLISECOND)

struct shared_memory shared_memory_find(void)
{
    struct shared_memory shared = {0};
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[512];

    assert_non_null(maps);
    while (fgets(line, sizeof(line), maps)) {
        if (!strstr(line, " rw-s ") || !strstr(line, "/memfd:fairverbs-queues"))
            continue;

        char *dash;
        uintptr_t start = strtoull(line, &dash, 16);

        assert_true(shared.count < ARRAY_SIZE(shared.mappings));
        shared.mappings[shared.count].bytes = (uint8_t *)start;
        shared.mappings[shared.count++].size = strtoull(dash + 1, NULL, 16) - start;
    }
    fclose(maps);
    assert_true(shared.count > 0);
    return shared;
}

static void corrupt_lines_in_use(struct random *random, uint8_t *bytes, size_t size)
{
    static const uint8_t unused[CACHE_LINE];

    for (uint8_t *line = bytes; line < bytes + size; line += CACHE_LINE) {
        if (memcmp(line, unused, CACHE_LINE) != 0 && random_below(random, 16) == 0)
            random_fill(random, line + random_below(random, CACHE_LINE), 1);
    }
}

void scribble_over(const struct shared_memory *shared, uint64_t seed)
{
    struct random random = {seed};

    for (int pass = 0; pass < PASSES + 2; pass++) {
        for (size_t i = 0; i < shared->count; i++) {
            uint8_t *bytes = shared->mappings[i].bytes;
            size_t size = shared->mappings[i].size;

            if (pass < PASSES)
                corrupt_lines_in_use(&random, bytes, size);
            else if (pass == PASSES)
                random_fill(&random, bytes, size);
            else
                memset(bytes, 0xff, size);
        }
        clock_sleep(PAUSE_NS);
    }
}
