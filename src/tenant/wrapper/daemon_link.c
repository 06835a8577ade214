#include "tenant/wrapper/daemon_link.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ipc/client.h"
#include "ipc/shared_memory.h"
#include "tenant/common/process.h"

/* The last policy stays in force for this long without a daemon, which may just be restarting. */
#define POLICY_GRACE_NS (5 * SECOND)
#define RETRY_NS (500 * MILLISECOND)

static uint64_t page_size(void)
{
    return align_up(sizeof(struct gate_page), getpagesize());
}

/* Returns the socket, or a negative errno. */
static int connect_to_daemon(struct daemon_link *link, int page_fd, struct reason *reason)
{
    struct request request = {
        .type = REQUEST_GATE,
        .gate = {.port_number = link->port_number,
                 .is_real = !link->provider->traits.is_run_by_daemon},
    };
    struct descriptors sent = {.fds = {page_fd}, .count = 1};
    struct reply reply;
    int socket = link->provider->traits.is_run_by_daemon ? client_connect(reason)
                                                         : client_connect_gate(reason);

    if (socket < 0)
        return socket;
    snprintf(request.gate.device, sizeof(request.gate.device), "%s",
             link->provider->verbs->device->name);

    int error = client_join(socket, &process.tenant, reason);
    if (!error && (error = client_call(socket, &request, &sent, &reply, NULL)))
        client_explain(error, &reply, reason);
    if (error) {
        close(socket);
        return error;
    }
    link->isolation = reply.number;
    return socket;
}

int daemon_link_open(struct daemon_link *link, const struct provider *provider, struct gate *gate,
                     struct spinlock *gate_lock, uint8_t port_number, struct reason *reason)
{
    void *page;
    int fd = shared_memory_allocate(page_size(), &page);

    if (fd < 0)
        return fd;
    *link = (struct daemon_link){.provider = provider,
                                 .gate_lock = gate_lock,
                                 .port_number = port_number,
                                 .isolation = ISOLATION_OFF,
                                 .lock = PTHREAD_MUTEX_INITIALIZER};
    link->socket = connect_to_daemon(link, fd, reason);
    close(fd);
    gate_port_init(&link->gate, gate, page, NULL);
    return 0;
}

static void disconnect(struct daemon_link *link)
{
    pthread_mutex_lock(&link->lock);

    int socket = atomic_exchange(&link->socket, -1);
    if (socket >= 0)
        close(socket);
    pthread_mutex_unlock(&link->lock);
}

void daemon_link_close(struct daemon_link *link)
{
    client_shutdown(link->socket);
    disconnect(link);
    munmap(link->gate.page, page_size());
}

void daemon_link_after_fork(struct daemon_link *link)
{
    struct gate_report report = link->gate.page->report;

    link->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    disconnect(link);
    shared_memory_disown(link->gate.page, page_size());
    link->gate.page->report = report;
}

void daemon_link_report_qps(struct daemon_link *link)
{
    uint64_t live_qps = link->gate.page->report.live_qps;
    struct reply reply;

    pthread_mutex_lock(&link->lock);
    if (!live_qps != !link->reported_qps && link->socket >= 0)
        client_call(link->socket, &(struct request){.type = REQUEST_GOVERN}, NULL, &reply, NULL);
    link->reported_qps = live_qps;
    pthread_mutex_unlock(&link->lock);
}

/* Hold `link->lock`. With no daemon, nothing is refused. */
static int send_usage(struct daemon_link *link, const struct quota_charge_request *usage)
{
    struct request request = {.type = REQUEST_CHARGE_QUOTAS, .hold = *usage};
    struct reply reply;

    if (link->socket >= 0 && client_call(link->socket, &request, NULL, &reply, NULL) == -ENOMEM &&
        *reply.reason.text) {
        log_line("%s", reply.reason.text);
        return -ENOMEM;
    }
    link->usage = *usage;
    /* If this is sent again, to a new daemon, the objects exist and cannot be refused. */
    link->usage.is_already_held = true;
    return 0;
}

int daemon_link_charge(struct daemon_link *link, const int64_t changes[QUOTA_COUNT])
{
    pthread_mutex_lock(&link->lock);

    struct quota_charge_request usage = link->usage;
    usage.is_already_held = false;
    /* Stop at zero: an object that a vendor's library created is refunded but was never charged. */
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++)
        usage.amounts[quota] += changes[quota] < 0 ? -min_u64(-changes[quota], usage.amounts[quota])
                                                   : (uint64_t)changes[quota];

    int error = send_usage(link, &usage);
    pthread_mutex_unlock(&link->lock);
    return error;
}

struct terms daemon_link_read_terms(struct daemon_link *link)
{
    struct terms terms;

    spin_lock(link->gate_lock);
    copy_once(&terms, &link->gate.page->account, sizeof(terms));
    spin_unlock(link->gate_lock);
    return terms;
}

/* Joins with a new page, because the old page is sealed and a new daemon could not map it. */
static bool reconnect(struct daemon_link *link)
{
    struct reason reason;
    void *start;
    int fd = shared_memory_allocate(page_size(), &start);

    if (fd < 0)
        return false;

    struct gate_page *page = start, *old = link->gate.page;
    /* The new daemon takes these counters as its baseline. */
    spin_lock(link->gate_lock);
    page->report = old->report;
    spin_unlock(link->gate_lock);

    int socket = connect_to_daemon(link, fd, &reason);
    close(fd);
    if (socket < 0) {
        munmap(page, page_size());
        return false;
    }
    spin_lock(link->gate_lock);
    page->report = old->report;
    page->peers = old->peers;
    link->gate.page = page;
    link->gate.policy.epoch = page->policy.epoch - 1; /* Makes the gate load the new policy. */
    spin_unlock(link->gate_lock);
    munmap(old, page_size());
    pthread_mutex_lock(&link->lock);
    link->socket = socket;
    if (link->usage.is_already_held)
        send_usage(link, &link->usage);
    pthread_mutex_unlock(&link->lock);
    link->lost_ns = link->reported_qps = 0;
    daemon_link_report_qps(link);
    return true;
}

/* Lifts every limit but the maximum rates. The policy's only other writer, the daemon, is gone. */
static void open_windows(struct daemon_link *link)
{
    struct gate_policy *policy = &link->gate.page->policy;

    spin_lock(link->gate_lock);
    link->gate.page->untimed_cost = 0;
    *policy = (struct gate_policy){
        .epoch = policy->epoch + 1,
        .caps = {policy->caps[CAP_BITS], policy->caps[CAP_MESSAGES]},
        .chunk_bytes = policy->caps[CAP_BITS] ? policy->chunk_bytes : 0,
    };
    spin_unlock(link->gate_lock);
}

uint64_t daemon_link_recover(struct daemon_link *link, uint64_t now_ns)
{
    disconnect(link);
    /* A software device dies with its daemon, so held requests only need to be flushed. */
    if (link->provider->traits.is_run_by_daemon) {
        memset(link->gate.page->policy.caps, 0, sizeof(link->gate.page->policy.caps));
        open_windows(link);
        return NEVER;
    }
    if (!link->lost_ns)
        link->lost_ns = now_ns;
    if (reconnect(link))
        return NEVER;
    if (now_ns - link->lost_ns >= POLICY_GRACE_NS)
        open_windows(link);
    return now_ns + RETRY_NS;
}
