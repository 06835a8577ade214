#include "base/os/ethtool.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/*
 * A kernel may write all of a driver's counters, whatever size the caller gives, and a driver can
 * gain counters between two calls. The buffers therefore have this much spare room.
 */
#define SPARE_COUNTERS 16384

static int ethtool_ioctl(int socket, const char *interface, void *command)
{
    struct ifreq request = {.ifr_data = command};

    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", interface);
    return ioctl(socket, SIOCETHTOOL, &request) ? -errno : 0;
}

static int read_counters(int socket, const char *interface, uint32_t count,
                         struct ethtool_counters *counters)
{
    size_t room = count + SPARE_COUNTERS;
    struct ethtool_gstrings *names = calloc(1, sizeof(*names) + room * ETH_GSTRING_LEN);
    struct ethtool_stats *values = calloc(1, sizeof(*values) + room * sizeof(uint64_t));
    int error = -ENOMEM;

    counters->all = calloc(count, sizeof(*counters->all));
    if (names && values && counters->all) {
        *names = (struct ethtool_gstrings){
            .cmd = ETHTOOL_GSTRINGS, .string_set = ETH_SS_STATS, .len = count};
        *values = (struct ethtool_stats){.cmd = ETHTOOL_GSTATS, .n_stats = count};
        if (!(error = ethtool_ioctl(socket, interface, names)) &&
            !(error = ethtool_ioctl(socket, interface, values)))
            error = names->len == count && values->n_stats == count ? 0 : -EAGAIN;
    }
    for (; !error && counters->count < count; counters->count++) {
        struct ethtool_counter *counter = &counters->all[counters->count];

        memcpy(counter->name, names->data + (size_t)counters->count * ETH_GSTRING_LEN,
               ETH_GSTRING_LEN);
        counter->value = values->data[counters->count];
    }
    free(names);
    free(values);
    return error;
}

int ethtool_read(const char *interface, struct ethtool_counters *counters)
{
    struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    *counters = (struct ethtool_counters){0};
    if (fd < 0)
        return -errno;

    int error = ethtool_ioctl(fd, interface, &driver);
    if (!error)
        error =
            driver.n_stats ? read_counters(fd, interface, driver.n_stats, counters) : -EOPNOTSUPP;
    close(fd);
    return error;
}

bool ethtool_find(const struct ethtool_counters *counters, const char *name, uint64_t *value)
{
    for (uint32_t i = 0; i < counters->count; i++) {
        if (strcmp(counters->all[i].name, name) == 0) {
            *value = counters->all[i].value;
            return true;
        }
    }
    return false;
}
