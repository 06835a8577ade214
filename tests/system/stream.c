/*
 * system-stream DEVICE SIZE [ROUNDS]
 * Sends, writes and reads messages of one size, and checks every byte. It prints a line for each
 * round, which shows its progress even when there is no daemon to ask. With $TEST_WITH_THREAD, the
 * process has a second thread, which changes how the device reaches its memory.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "verbs/fixture/traffic.h"

#define LIFETIME_SECONDS 240

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 4) {
        fprintf(stderr, "usage: %s DEVICE SIZE [ROUNDS]\n", argv[0]);
        return EXIT_FAILURE;
    }
    alarm(LIFETIME_SECONDS);
    setlinebuf(stdout);
    harness_init_for(argv[1]);
    if (getenv("TEST_WITH_THREAD"))
        start_idle_thread();

    uint64_t rounds = argc == 4 ? strtoull(argv[3], NULL, 10) : UINT64_MAX;
    struct options options = default_options();

    options.buffer_size = strtoull(argv[2], NULL, 10);

    struct pair pair = pair_open(options);

    puts("ready");
    for (uint64_t round = 0; round < rounds; round++) {
        expect_working(&pair);
        puts("round");
    }
    return EXIT_SUCCESS;
}
