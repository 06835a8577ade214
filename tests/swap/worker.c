/*
 * swap-worker MIB ROUNDS
 *
 * Fills MIB of memory, and in each round checks every word and changes it. With zero rounds it
 * locks the memory instead, prints "ready" and waits.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "services/require.h"

#define WORDS_IN_PAGE 512

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);

    uint64_t size = strtoul(argv[1], NULL, 10) * MIB, rounds = strtoul(argv[2], NULL, 10);
    uint64_t pages = size / sizeof(uint64_t) / WORDS_IN_PAGE;
    volatile uint64_t *words =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(words != MAP_FAILED);
    setlinebuf(stdout);
    if (!rounds) {
        REQUIRE(!mlock((void *)words, size));
        puts("ready");
        return (int)sleep(900);
    }
    for (uint64_t round = 0; round <= rounds; round++) {
        for (uint64_t i = 0; i < pages; i++) {
            /* Alternate rounds visit the pages out of order. */
            uint64_t first = (round % 2 ? i : i * 7919 % pages) * WORDS_IN_PAGE;

            for (uint64_t at = first; at < first + WORDS_IN_PAGE; at++) {
                REQUIRE(words[at] == round * (2 * at + 1));
                words[at] += 2 * at + 1;
            }
        }
        printf("round %u\n", (unsigned)round);
    }
    return 0;
}
