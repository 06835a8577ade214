/*
 * bench-table FILE
 *
 * Prints two times in milliseconds: to parse an intent's JSON, and to compile it and build the
 * first host's table.
 */
#include <fcntl.h>
#include <stdlib.h>

#include "base/clock.h"
#include "host/net/table.h"
#include "ipc/document.h"

int main(int argc, char **argv)
{
    struct reason reason = {"it has no host"};
    struct intent intent = {0};
    size_t size;
    char *text = document_read(argc == 2 ? open(argv[1], O_RDONLY | O_CLOEXEC) : -1,
                               DOCUMENT_MAX_BYTES, &size, &reason);
    uint64_t start_ns = clock_now_ns();
    json_t *document = text ? json_loadb(text, size, 0, NULL) : NULL;
    uint64_t parsed_ns = clock_now_ns();
    struct net_table *table =
        document && intent_compile(document, &intent, &reason) == 0 && intent.host_count
            ? net_table_build(&intent, &intent.hosts[0].address, 1)
            : NULL;

    intent_free(&intent);
    if (table)
        printf("%f %f\n", (double)(parsed_ns - start_ns) / MILLISECOND,
               (double)(clock_now_ns() - parsed_ns) / MILLISECOND);
    else
        fprintf(stderr, "bench-table: %s\n", reason.text);

    int status = table ? EXIT_SUCCESS : EXIT_FAILURE;
    net_table_free(table);
    json_decref(document);
    free(text);
    return status;
}
