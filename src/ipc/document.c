#include "ipc/document.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int document_pack(const char *text, size_t size, struct reason *reason)
{
    int fd = memfd_create("document", MFD_CLOEXEC);

    if (fd >= 0 && pwrite(fd, text, size, 0) == (ssize_t)size)
        return fd;
    reason_set(reason, -ENOMEM, "cannot hold %zu bytes: %s", size, strerror(errno));
    if (fd >= 0)
        close(fd);
    return -ENOMEM;
}

char *document_read(int fd, size_t max_bytes, size_t *size, struct reason *reason)
{
    /* The buffer is large, but only the pages that read() fills use memory. */
    char *text = malloc(max_bytes + 1);
    ssize_t count = text ? 1 : -1;

    for (*size = 0; count > 0 && *size <= max_bytes; *size += count > 0 ? count : 0)
        count = TEMP_FAILURE_RETRY(read(fd, text + *size, max_bytes + 1 - *size));
    if (count == 0)
        return text;
    if (count < 0)
        reason_set(reason, -errno, "%s", strerror(errno));
    else
        reason_set(reason, -EFBIG, "it is over the limit of %zu MiB", (size_t)(max_bytes / MIB));
    free(text);
    return NULL;
}

char *document_unpack(int fd, size_t max_bytes, size_t *size, struct reason *reason)
{
    if (fcntl(fd, F_GET_SEALS) >= 0)
        return document_read(fd, max_bytes, size, reason);
    reason_set(reason, -EINVAL, "no document has come with the message");
    return NULL;
}
