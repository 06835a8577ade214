/*
 * A server and its client, each this program again as a tenant of a testbed. The parent hands both
 * the same script on their input. Errors are as in child.h.
 */
#pragma once

#include "base/histogram.h"
#include "bench/harness/scenario.h"

enum play {
    PLAY_RAW_ECHO,
    PLAY_TCP_ECHO,
    PLAY_RPC,
    PLAY_RMA, /* A request of some bytes is a write, and a response a read. */
    PLAY_COUNT,
};

struct script {
    enum play play;
    uint32_t request_bytes, response_bytes;
    uint32_t depth;   /* Requests in flight. With one, each is timed. */
    uint32_t clients; /* Sessions, or holders of keys. */
    uint32_t flags;   /* For the library. */
    double loss;      /* Of the client's packets, each way. */
    uint32_t rekeys_per_s;
    bool is_beside_bulk;

    bool is_server;
    uint64_t door; /* What the server has announced: a port, or a QP's number. */
};

struct score {
    double per_s, median_ns, p99_ns;
    double server_bytes; /* Resident. */
};

int duet_run(const struct testbed *testbed, struct script script, struct score *score);

/* For a struct scenario. */
#define SCRIPT(...)                  \
    .detail = &(const struct script) \
    {                                \
        __VA_ARGS__                  \
    }

static inline struct script script_of(const struct trial *trial)
{
    return *(const struct script *)trial->scenario->detail;
}

/* Runs the script, and finds its requests a second, or the bits of their larger message. */
int duet_find_rate(struct trial *trial, struct script script, enum quantity quantity);
int duet_find_bandwidth(struct trial *trial, struct script script, enum quantity quantity);

/* The rest is for the ends. This is their main(). */
int duet_play(void);

struct lap;

/* Each returns 0, or a negative errno with the cause. A server announces itself, and never returns
 * 0. */
struct roles {
    int (*serve)(const struct script *script, struct reason *reason);
    int (*ask)(const struct script *script, struct lap *lap, struct reason *reason);
};

extern const struct roles raw_echo_roles, tcp_echo_roles, rpc_roles, rma_roles;

void duet_announce(uint64_t door);

/* A client's count and times, after its warm-up. */
struct lap {
    uint64_t done;
    struct histogram times;
    uint64_t start_ns, now_ns;
    bool is_warm;
};

/* Reads the clock, and says whether to go on. The first call starts the lap. */
bool lap_goes_on(struct lap *lap);

/* The same for a client with one request in flight, which has just been answered. */
bool lap_note_answer(struct lap *lap);
