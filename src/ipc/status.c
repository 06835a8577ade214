#include "ipc/status.h"

#include <errno.h>
#include <stdlib.h>

#include "ipc/message.h"

/* The size of one message, which must fit well within a socket's default send buffer. */
#define PART_BYTES (32 * KIB)

int status_allocate(struct status *status)
{
    status->tenants = calloc(status->header.tenant_count + 1, sizeof(*status->tenants));
    status->gates = calloc(status->header.gate_count + 1, sizeof(*status->gates));
    return status->tenants && status->gates ? 0 : -ENOMEM;
}

void status_free(struct status *status)
{
    free(status->tenants);
    free(status->gates);
    status->tenants = NULL;
    status->gates = NULL;
}

static int transfer(int socket, struct status *status, bool sends)
{
    const struct status_header *header = &status->header;
    const struct {
        void *start;
        size_t size;
    } arrays[] = {
        {status->ports, header->port_count * sizeof(*status->ports)},
        {status->totals, header->port_count * sizeof(*status->totals)},
        {status->links, sizeof(status->links)},
        {status->tenants, header->tenant_count * sizeof(*status->tenants)},
        {status->gates, header->gate_count * sizeof(*status->gates)},
    };
    int error = 0;

    for (size_t i = 0; i < ARRAY_SIZE(arrays); i++) {
        for (size_t offset = 0; !error && offset < arrays[i].size; offset += PART_BYTES) {
            void *part = (char *)arrays[i].start + offset;
            size_t size = min_u64(arrays[i].size - offset, PART_BYTES);

            error = sends ? message_send(socket, part, size, NULL)
                          : message_receive(socket, part, size, NULL);
        }
    }
    return error;
}

int status_send(int socket, const struct status *status)
{
    return transfer(socket, (struct status *)status, true);
}

int status_receive(int socket, struct status *status)
{
    int error = status_allocate(status);

    if (!error)
        error = status->header.port_count > LIMIT_PORTS ? -EPROTO : transfer(socket, status, false);
    if (error)
        status_free(status);
    return error;
}

static int compare_rows(const void *first, const void *second)
{
    const struct tenant_status *a = first, *b = second;

    return a->id != b->id ? (a->id < b->id ? -1 : 1) : (int)a->port - (int)b->port;
}

const struct tenant_status *status_find(const struct status *status,
                                        const struct tenant_status *row)
{
    return status->tenants ? bsearch(row, status->tenants, status->header.tenant_count,
                                     sizeof(*row), compare_rows)
                           : NULL;
}
