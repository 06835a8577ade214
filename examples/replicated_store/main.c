/*
 * A key-value store with three replicas. docs/services/replicated-store.md describes it.
 *
 *   cc -O2 main.c replica.c client.c load.c over_rpc.c -o store-rpc \
 *       $(pkg-config --cflags --libs fairverbs-rpc)
 *   cc -O2 main.c replica.c client.c load.c over_tcp.c -o store-tcp
 */
#include <stdio.h>
#include <sys/random.h>

#include "client.h"
#include "load.h"
#include "replica.h"
#include "transport.h"

#define EXIT_USAGE 2
#define USAGE                                                                                \
    "give ADDRESS0,ADDRESS1,ADDRESS2 and then: serve NUMBER | create | put KEY | get KEY | " \
    "load WRITERS SECONDS"
#define UNAVAILABLE "the store is not available: it was not created, or two replicas have failed"

struct result {
    bool is_known, is_done, prints_value;
    uint64_t version;
};

static void on_result(void *context, const struct header *response, const char *value)
{
    struct result *result = context;

    result->is_known = true;
    result->is_done = response;
    result->version = response ? response->version : 0;
    if (response && result->prints_value &&
        (fwrite(value, 1, response->value_size, stdout) < response->value_size || fflush(stdout)))
        err(EXIT_FAILURE, "cannot write the value");
}

static bool succeeds(struct result *result)
{
    while (!result->is_known)
        transport_run();
    return result->is_done;
}

static void create(char *const chain[REPLICAS])
{
    uint64_t store;

    if (getentropy(&store, sizeof(store)))
        err(EXIT_FAILURE, "getentropy");
    for (unsigned replica = 0; replica < REPLICAS; replica++) {
        struct result result = {0};

        client_create(replica, store | 1, on_result, &result);
        if (!succeeds(&result))
            errx(EXIT_FAILURE, "%s cannot be reached, or has a store already", chain[replica]);
    }
}

static void get(const char *key)
{
    struct result result = {.prints_value = true};

    client_get(key, on_result, &result);
    if (!succeeds(&result))
        errx(EXIT_FAILURE, UNAVAILABLE);
    if (!result.version)
        errx(EXIT_FAILURE, "no such key");
}

/* A GET first finds the head, so that an earlier failure does not leave the PUT in doubt. */
static void put(const char *key)
{
    static char value[MAX_VALUE_BYTES + 1];
    size_t size = fread(value, 1, sizeof(value), stdin);
    struct result found = {0}, result = {0};

    if (ferror(stdin))
        err(EXIT_FAILURE, "cannot read the value");
    if (size > MAX_VALUE_BYTES)
        errx(EXIT_FAILURE, "a value has at most %d bytes", MAX_VALUE_BYTES);
    client_get("", on_result, &found);
    if (!succeeds(&found))
        errx(EXIT_FAILURE, UNAVAILABLE);
    client_put(key, value, size, on_result, &result);
    if (!succeeds(&result))
        errx(EXIT_FAILURE, "a replica has failed, and the value may or may not be stored");
}

static double parse_number(const char *text, const char *name, double least, double most)
{
    char *end;
    double number = strtod(text, &end);

    if (end == text || *end || !(number >= least && number <= most))
        errx(EXIT_USAGE, "%s must be from %g to %g", name, least, most);
    return number;
}

static unsigned parse_count(const char *text, const char *name, unsigned least, unsigned most)
{
    double number = parse_number(text, name, least, most);

    if (number != (unsigned)number)
        errx(EXIT_USAGE, "%s must be a whole number", name);
    return (unsigned)number;
}

static const char *parse_key(const char *text)
{
    if (!*text || strlen(text) > MAX_KEY_BYTES)
        errx(EXIT_USAGE, "a key has 1 to %d bytes", MAX_KEY_BYTES);
    return text;
}

int main(int argc, char **argv)
{
    char *chain[REPLICAS], *rest = argc >= 3 ? argv[1] : NULL;

    for (int i = 0; i < REPLICAS; i++)
        chain[i] = strsep(&rest, ",");
    if (!chain[REPLICAS - 1] || rest)
        errx(EXIT_USAGE, USAGE);
    if (argc == 4 && strcmp(argv[2], "serve") == 0)
        replica_serve(chain, parse_count(argv[3], "NUMBER", 0, REPLICAS - 1));
    client_open(chain);
    if (argc == 3 && strcmp(argv[2], "create") == 0)
        create(chain);
    else if (argc == 4 && strcmp(argv[2], "get") == 0)
        get(parse_key(argv[3]));
    else if (argc == 4 && strcmp(argv[2], "put") == 0)
        put(parse_key(argv[3]));
    else if (argc == 5 && strcmp(argv[2], "load") == 0)
        load_run(parse_count(argv[3], "WRITERS", 1, MAX_WRITERS),
                 parse_number(argv[4], "SECONDS", 0.1, 3600));
    else
        errx(EXIT_USAGE, USAGE);
    return EXIT_SUCCESS;
}
