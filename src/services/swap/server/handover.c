#include "services/swap/server/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define HANDOVER_VERSION 1

int handover_create(const struct server_settings *settings)
{
    struct handover_header header = {HANDOVER_VERSION, .settings = *settings};
    int handover = memfd_create("fairverbs-handover", 0);

    if (handover < 0)
        return -errno;
    if (write(handover, &header, sizeof(header)) == sizeof(header))
        return handover;
    close(handover);
    return -ENOMEM;
}

int handover_add(int handover, const struct handover_chunk *chunk)
{
    if (fcntl(chunk->fd, F_SETFD, 0))
        return -errno;
    return write(handover, chunk, sizeof(*chunk)) == sizeof(*chunk) ? 0 : -ENOMEM;
}

bool handover_read_header(int handover, struct handover_header *header)
{
    return pread(handover, header, sizeof(*header), 0) == sizeof(*header) &&
           header->version == HANDOVER_VERSION;
}

bool handover_read_chunk(int handover, size_t index, struct handover_chunk *chunk)
{
    return pread(handover, chunk, sizeof(*chunk),
                 (off_t)(sizeof(struct handover_header) + index * sizeof(*chunk))) ==
           sizeof(*chunk);
}

void handover_report(int handover, const struct reason *problem)
{
    struct handover_header header;

    if (!handover_read_header(handover, &header) || strcmp(header.problem.text, problem->text) == 0)
        return;
    log_line("the server keeps its pages, and waits for its device: %s", problem->text);
    header.problem = *problem;
    pwrite(handover, &header, sizeof(header), 0);
}
