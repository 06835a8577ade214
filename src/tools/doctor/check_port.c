/*
 * The checks of one port: its state, its GIDs, traffic that escapes isolation, and a test transfer.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>

#include "base/os/self.h"
#include "base/units.h"
#include "ipc/folder.h"
#include "params/network.h"
#include "services/adapter/adapter.h"
#include "sysfs/sysfs.h"
#include "tools/common/child.h"
#include "tools/doctor/diagnosis.h"
#include "tools/inspect/pcie.h"
#include "tools/inspect/qp_owners.h"

#define MAX_GIDS 256
#define MAX_OWNERS_LISTED 8
#define TRANSFER "--request write:64K,send:4K,read:64K --count 30 --depth 4 --events --verify"

static void check_state(struct diagnosis *diagnosis, const struct port_snapshot *port)
{
    const struct real_port *real = &port->real;
    struct units_text speed = units_format_si((double)port->rate_bps, "b/s");

    if (!port->is_real) {
        diagnosis_add(diagnosis, SEVERITY_OK, NULL, "a software device, %s%s",
                      port->rate_bps ? "at " : "as fast as memory",
                      port->rate_bps ? speed.text : "");
        return;
    }
    if (!real->is_active) {
        diagnosis_add(diagnosis, SEVERITY_WARNING,
                      real->is_ethernet
                          ? "if it is in use, check the cable, and 'ip link set DEV up'"
                          : "if it is in use, check the cable and the subnet manager",
                      "the port is not active");
        return;
    }
    diagnosis_add(diagnosis, SEVERITY_OK, NULL, "a real device, active, %s at %s",
                  real->is_ethernet ? "RoCE" : "InfiniBand", speed.text);

    struct pcie_link link = pcie_read(real, "current");
    bool is_narrow = link.capacity_bps < (double)port->rate_bps;
    if (link.capacity_bps > 0)
        diagnosis_add(diagnosis, is_narrow ? SEVERITY_WARNING : SEVERITY_OK,
                      is_narrow ? "put the adapter in a faster or wider slot" : NULL,
                      "PCIe at %g GT/s x%g carries %s%s", link.gigatransfers, link.lanes,
                      units_format_si(link.capacity_bps, "b/s").text,
                      is_narrow ? ", which is less than the port" : "");
}

struct gid_row {
    struct ibv_gid_entry entry;
    char type[REAL_TEXT_SIZE], interface[REAL_TEXT_SIZE];
};

/* Returns false for an empty entry, which on InfiniBand still has the subnet's prefix. */
static bool read_gid(const struct real_port *port, uint32_t index, struct gid_row *row)
{
    char name[REAL_TEXT_SIZE], text[REAL_TEXT_SIZE];

    snprintf(name, sizeof(name), "gids/%u", index);
    if (!real_port_read(port, name, text) || inet_pton(AF_INET6, text, row->entry.gid.raw) != 1 ||
        !row->entry.gid.global.interface_id)
        return false;
    snprintf(name, sizeof(name), "gid_attrs/types/%u", index);
    real_port_read(port, name, row->type);
    snprintf(name, sizeof(name), "gid_attrs/ndevs/%u", index);
    real_port_read(port, name, row->interface);
    row->entry.gid_type =
        strcmp(row->type, "RoCE v2") == 0 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB;
    return true;
}

static void check_gids(struct diagnosis *diagnosis, const struct real_port *port)
{
    struct gid_row row, best = {0};
    int best_rating = 0;

    for (uint32_t i = 0; i < MAX_GIDS; i++) {
        if (!read_gid(port, i, &row))
            continue;
        diagnosis_add(diagnosis, SEVERITY_OK, NULL, "GID %u: %s, %s%s%s", i,
                      ip_format(&row.entry.gid).text, row.type, *row.interface ? ", on " : "",
                      row.interface);

        int rating = adapter_rate_gid(&row.entry, &(struct adapter_spec){0});
        if (rating > best_rating) {
            best_rating = rating;
            best = row;
            best.entry.gid_index = i;
        }
    }

    uint32_t index = best.entry.gid_index;
    if (!best_rating || (port->is_ethernet && (best.entry.gid_type != IBV_GID_TYPE_ROCE_V2 ||
                                               IN6_IS_ADDR_LINKLOCAL(best.entry.gid.raw))))
        diagnosis_add(diagnosis, SEVERITY_WARNING, "give its interface an address: ip address add",
                      "it has no GID that crosses a router");
    if (best_rating)
        json_object_set_new(diagnosis_add(diagnosis, SEVERITY_OK, NULL,
                                          "use GID %u: -x %u for perftest, NCCL_IB_GID_INDEX=%u",
                                          index, index, index),
                            "gid_index", json_integer(index));
}

/* The daemon emulates sysfs in its folder, so the reader for real ports works on that tree. */
static void check_software_gids(struct diagnosis *diagnosis, const struct port_snapshot *port)
{
    char sysfs[PATH_MAX + sizeof(SYSFS_TREE REAL_SYSFS) + 1];
    struct real_port view = {.sysfs = sysfs, .number = port->number, .is_ethernet = true};

    folder_choose(sysfs);
    stpcpy(sysfs + strlen(sysfs), "/" SYSFS_TREE REAL_SYSFS);
    memcpy(view.device, port->device, sizeof(view.device));
    check_gids(diagnosis, &view);
}

static void check_owners(struct diagnosis *diagnosis, const struct port_snapshot *port)
{
    struct qp_owners owners;
    int error = qp_owners_find_unmanaged(diagnosis->snapshot, port, &owners);

    if (error)
        diagnosis_add(diagnosis, SEVERITY_NOTE,
                      "run this as root or the daemon's owner, in the host's namespaces",
                      "cannot tell who else has QPs here: %s", strerror(-error));
    else if (!owners.count)
        diagnosis_add(diagnosis, SEVERITY_OK, NULL, "no QP is outside our control now");
    for (size_t i = 0; i < min_u64(owners.count, MAX_OWNERS_LISTED); i++) {
        const struct qp_owner *owner = &owners.all[i];

        if (owner->pid)
            diagnosis_add(
                diagnosis, SEVERITY_WARNING,
                "start it under 'fairverbs run', or with the variables of 'fairverbs env'",
                "%s, process %u, escapes with %lu QPs", owner->name, owner->pid, owner->qps);
        else
            diagnosis_add(diagnosis, SEVERITY_WARNING,
                          "give it a traffic class in the adapter; 'fairverbs qos' prints how",
                          "the kernel's %s escapes with %lu QPs", owner->name, owner->qps);
    }
    if (owners.count > MAX_OWNERS_LISTED)
        diagnosis_add(diagnosis, SEVERITY_NOTE, "'fairverbs top' lists them", "so do %zu more",
                      owners.count - MAX_OWNERS_LISTED);
    free(owners.all);
}

static void check_isolation(struct diagnosis *diagnosis, const struct port_snapshot *port)
{
    const char *mode = host_snapshot_isolation(diagnosis->snapshot, port);

    if (!mode)
        return;
    if (strcmp(mode, isolation_name(ISOLATION_OFF)) == 0)
        diagnosis_add(diagnosis, SEVERITY_WARNING,
                      "set 'isolation = auto' in the configuration file, and reload the daemon",
                      "isolation is off: tenants are counted and capped, and can hurt each other");
    else if (strcmp(mode, isolation_name(ISOLATION_ENGINE)) == 0)
        diagnosis_add(diagnosis, SEVERITY_OK, NULL, "isolation engine, which no traffic escapes");
    else
        diagnosis_add(diagnosis, SEVERITY_OK, NULL,
                      "isolation %s, which binds only programs that leave our library in place",
                      mode);
    if (port->is_real)
        diagnosis_add(
            diagnosis, SEVERITY_NOTE,
            "for UCX, give the account require-gate; run fairverbsd on the peers too",
            "these escape: the kernel's own users, what a GPU posts, programs that ring "
            "doorbells themselves (UCX's mlx5 transports), and whatever peers send or READ");
}

static void check_transfer(struct diagnosis *diagnosis, const struct port_snapshot *port)
{
    struct command_line *command = calloc(1, sizeof(*command));
    struct child child = {0};
    char program[PATH_MAX];
    int error = command ? self_find("fairverbs", program, &(struct reason){0}) : -ENOMEM;

    if (!error) {
        command_add_word(command, program);
        command_add(command, "run --tenant doctor --require-traffic --");
        command_add_word(command, program);
        command_add(command, "bench load -d %s -i %u " TRANSFER, port->device, port->number);
        error = child_start(&child, "the self-test", command);
    }
    if (!error)
        error = child_finish(&child);
    child_stop(&child);
    free(command);
    if (error)
        diagnosis_add(diagnosis, SEVERITY_PROBLEM,
                      port->is_real
                          ? "see its error on stderr; install ibverbs-providers, and check "
                            "access to /dev/infiniband and the limit on locked memory"
                          : "see its error on stderr, and 'fairverbs account list'",
                      "the self-test failed");
    else
        diagnosis_add(diagnosis, SEVERITY_OK, NULL,
                      "self-test: WRITEs, SENDs and READs were counted, and every byte was right");
}

static void check_active(struct diagnosis *diagnosis, const struct port_snapshot *port)
{
    if (port->is_real)
        check_gids(diagnosis, &port->real);
    else
        check_software_gids(diagnosis, port);
    check_isolation(diagnosis, port);
    /* With --sysfs-root the device need not exist in this kernel, so skip the live checks. */
    if (port->is_real && strcmp(port->real.sysfs, REAL_SYSFS) != 0)
        return;
    if (port->is_real)
        check_owners(diagnosis, port);
    if (!diagnosis->snapshot->status_error)
        check_transfer(diagnosis, port);
}

void diagnosis_check_port(struct diagnosis *diagnosis, const struct port_snapshot *port)
{
    struct port_name name = host_snapshot_name_port(port);

    diagnosis->topic = name.text;
    check_state(diagnosis, port);
    if (!port->is_real || port->real.is_active)
        check_active(diagnosis, port);
    diagnosis->topic = NULL;
}
