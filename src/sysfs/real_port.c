#include "sysfs/real_port.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os/kernel_file.h"
#include "base/units.h"
#include "sysfs/devices.h"

#define MAX_PORTS_PER_DEVICE 255
/* port_xmit_data and port_rcv_data count in units of this size. */
#define DATA_UNIT_BYTES 4

void real_port_path(const struct real_port *port, const char *name, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/class/infiniband/%s/ports/%u/%s", port->sysfs, port->device,
             port->number, name);
}

static bool read_line(const char *path, char text[REAL_TEXT_SIZE])
{
    size_t length = 0;

    memset(text, 0, REAL_TEXT_SIZE);
    kernel_file_read(AT_FDCWD, path, text, REAL_TEXT_SIZE);
    while (isascii(text[length]) && isprint(text[length]))
        length++;
    text[length] = '\0';
    return length > 0;
}

static bool read_count(const char *path, uint64_t *count)
{
    char text[REAL_TEXT_SIZE];

    return read_line(path, text) && units_parse_count(text, 0, UINT64_MAX, count) == 0;
}

bool real_port_read(const struct real_port *port, const char *name, char text[REAL_TEXT_SIZE])
{
    char path[PATH_MAX];

    real_port_path(port, name, path);
    return read_line(path, text);
}

bool real_port_read_count(const struct real_port *port, const char *name, uint64_t *count)
{
    char path[PATH_MAX];

    real_port_path(port, name, path);
    return read_count(path, count);
}

double real_port_read_number(const struct real_port *port, const char *name)
{
    char text[REAL_TEXT_SIZE];

    return real_port_read(port, name, text) && isdigit(*text) ? strtod(text, NULL) : 0;
}

static bool file_equals(const struct real_port *port, const char *name, const char *expected)
{
    char text[REAL_TEXT_SIZE];

    return real_port_read(port, name, text) && strcmp(text, expected) == 0;
}

static bool describe(struct real_port *port)
{
    char text[REAL_TEXT_SIZE];

    if (!real_port_read(port, "state", text))
        return false;
    port->is_active = strtol(text, NULL, 10) == IBV_PORT_ACTIVE;
    port->is_ethernet = file_equals(port, "link_layer", "Ethernet");
    port->is_ours = file_equals(port, "../../node_desc", "fairverbs");
    port->rate_bps = 1e9 * real_port_read_number(port, "rate");
    real_port_read(port, "gid_attrs/ndevs/0", text);
    snprintf(port->interface, sizeof(port->interface), "%.*s", IF_NAMESIZE - 1, text);
    return true;
}

uint32_t real_ports_list(const char *sysfs, struct real_port ports[LIMIT_PORTS])
{
    char path[PATH_MAX];
    struct dirent **entries;
    uint32_t count = 0;

    snprintf(path, sizeof(path), "%s/class/infiniband", sysfs);

    int entry_count = scandir(path, &entries, NULL, versionsort);
    if (entry_count < 0)
        return 0;
    for (int i = 0; i < entry_count; i++) {
        const char *name = entries[i]->d_name;

        for (uint32_t number = 1;
             device_name_is_valid(name) && number <= MAX_PORTS_PER_DEVICE && count < LIMIT_PORTS;
             number++, count++) {
            ports[count] = (struct real_port){.sysfs = sysfs, .number = number};
            memcpy(ports[count].device, name, strlen(name));
            if (!describe(&ports[count]))
                break;
        }
        free(entries[i]);
    }
    free(entries);
    return count;
}

uint64_t real_ports_slowest_bps(void)
{
    struct real_port ports[LIMIT_PORTS];
    uint64_t slowest_bps = 0;

    for (uint32_t i = real_ports_list(REAL_SYSFS, ports); i-- > 0;) {
        if (ports[i].is_active && !ports[i].is_ours)
            slowest_bps = stricter(slowest_bps, ports[i].rate_bps);
    }
    return slowest_bps;
}

uint64_t real_port_rate_bps(const char *device, uint32_t number)
{
    struct real_port ports[LIMIT_PORTS];

    for (uint32_t i = real_ports_list(REAL_SYSFS, ports); i-- > 0;) {
        if (ports[i].is_active && ports[i].number == number && strcmp(ports[i].device, device) == 0)
            return ports[i].rate_bps;
    }
    return 0;
}

static bool read_statistic(const struct real_port *port, const char *name, uint64_t *count)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/class/net/%s/statistics/%s", port->sysfs, port->interface,
             name);
    return read_count(path, count);
}

struct wire_counts real_port_count(const struct real_port *port)
{
    struct wire_counts counts = {.source = WIRE_OF_PORT};

    if (real_port_read_count(port, "counters/port_xmit_data", &counts.sent_bytes) &&
        real_port_read_count(port, "counters/port_rcv_data", &counts.received_bytes) &&
        real_port_read_count(port, "counters/port_xmit_packets", &counts.sent_packets) &&
        real_port_read_count(port, "counters/port_rcv_packets", &counts.received_packets)) {
        counts.sent_bytes *= DATA_UNIT_BYTES;
        counts.received_bytes *= DATA_UNIT_BYTES;
        return counts;
    }
    counts.source = WIRE_OF_INTERFACE;
    return read_statistic(port, "tx_bytes", &counts.sent_bytes) &&
                   read_statistic(port, "rx_bytes", &counts.received_bytes) &&
                   read_statistic(port, "tx_packets", &counts.sent_packets) &&
                   read_statistic(port, "rx_packets", &counts.received_packets)
               ? counts
               : (struct wire_counts){0};
}
