#include "tenant/wrapper/daemon_link.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ipc/client.h"
#include "ipc/shared_memory.h"
#include "tenant/common/process.h"
#include "tenant/wrapper/context.h"

/* With no daemon the last policy stands for this long, since one is often just restarting. */
#define FROZEN_NS (5 * SECOND)
#define RETRY_NS (500 * MILLISECOND)

static uint64_t page_size(void)
{
    return align_up(sizeof(struct gate_page), getpagesize());
}

/* Returns the socket, or a negative errno. */
static int join(const struct gated_context *context, struct membership *member, int page_fd,
                struct reason *reason)
{
    struct request request = {
        .type = REQUEST_GATE,
        .gate = {.port_number = member->port_number, .is_real = !context->is_soft},
    };
    struct descriptors sent = {.fds = {page_fd}, .count = 1};
    struct reply reply;
    int socket = context->is_soft ? client_connect(reason) : client_connect_gate(reason);

    if (socket < 0)
        return socket;
    snprintf(request.gate.device, sizeof(request.gate.device), "%s", context->verbs->device->name);

    int error = client_join(socket, &process.tenant, reason);
    if (!error && (error = client_call(socket, &request, &sent, &reply, NULL)))
        client_explain(error, &reply, reason);
    if (error) {
        close(socket);
        return error;
    }
    member->isolation = reply.number;
    return socket;
}

int membership_open(struct gated_context *context, struct membership *member, uint8_t port_number)
{
    struct reason reason;
    void *page;
    int fd = shared_memory_allocate(page_size(), &page);

    if (fd < 0)
        return fd;
    *member = (struct membership){
        .port_number = port_number, .isolation = ISOLATION_OFF, .lock = PTHREAD_MUTEX_INITIALIZER};
    member->socket = join(context, member, fd, &reason);
    close(fd);
    if (member->socket < 0)
        log_line("%s is not isolated: %s", context->verbs->device->name, reason.text);
    gate_port_init(&member->gate, &context->gate, page, NULL);
    return 0;
}

static void hang_up(struct membership *member)
{
    pthread_mutex_lock(&member->lock);

    int socket = atomic_exchange(&member->socket, -1);
    if (socket >= 0)
        close(socket);
    pthread_mutex_unlock(&member->lock);
}

void membership_close(struct membership *member)
{
    client_take_leave(member->socket);
    hang_up(member);
    munmap(member->gate.page, page_size());
}

void membership_disown(struct membership *member)
{
    struct gate_report report = member->gate.page->report;

    member->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    hang_up(member);
    shared_memory_disown(member->gate.page, page_size());
    member->gate.page->report = report;
}

void membership_report_qps(struct membership *member)
{
    uint64_t live_qps = member->gate.page->report.live_qps;
    struct reply reply;

    pthread_mutex_lock(&member->lock);
    if (!live_qps != !member->reported_qps && member->socket >= 0)
        client_call(member->socket, &(struct request){.type = REQUEST_GOVERN}, NULL, &reply, NULL);
    member->reported_qps = live_qps;
    pthread_mutex_unlock(&member->lock);
}

/* With no daemon, nothing is refused. Hold the member's lock. */
static int declare(struct membership *member, const struct hold_request *hold)
{
    struct request request = {.type = REQUEST_HOLD, .hold = *hold};
    struct reply reply;

    if (member->socket >= 0 &&
        client_call(member->socket, &request, NULL, &reply, NULL) == -ENOMEM &&
        *reply.reason.text) {
        log_line("%s", reply.reason.text);
        return -ENOMEM;
    }
    member->held = *hold;
    member->held.is_past = true;
    return 0;
}

int membership_hold(struct membership *member, const int64_t changes[QUOTA_COUNT])
{
    pthread_mutex_lock(&member->lock);

    struct hold_request hold = member->held;
    hold.is_past = false;
    /* What a vendor's library has made, we see only as it is destroyed. */
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++)
        hold.amounts[quota] += changes[quota] < 0 ? -min_u64(-changes[quota], hold.amounts[quota])
                                                  : (uint64_t)changes[quota];

    int error = declare(member, &hold);
    pthread_mutex_unlock(&member->lock);
    return error;
}

struct terms membership_read_terms(struct gated_context *context)
{
    struct terms terms;

    spin_lock(&context->lock);
    copy_once(&terms, &context->ports[0].gate.page->account, sizeof(terms));
    spin_unlock(&context->lock);
    return terms;
}

/* The old page is sealed, so a new daemon could not map it. */
static bool rejoin(struct gated_context *context, struct membership *member)
{
    struct reason reason;
    void *start;
    int fd = shared_memory_allocate(page_size(), &start);

    if (fd < 0)
        return false;

    struct gate_page *page = start, *old = member->gate.page;
    /* The daemon counts from here. */
    spin_lock(&context->lock);
    page->report = old->report;
    spin_unlock(&context->lock);

    int socket = join(context, member, fd, &reason);
    close(fd);
    if (socket < 0) {
        munmap(page, page_size());
        return false;
    }
    spin_lock(&context->lock);
    page->report = old->report;
    page->peers = old->peers;
    member->gate.page = page;
    member->gate.policy.epoch = page->policy.epoch - 1;
    spin_unlock(&context->lock);
    munmap(old, page_size());
    pthread_mutex_lock(&member->lock);
    member->socket = socket;
    if (member->held.is_past)
        declare(member, &member->held);
    pthread_mutex_unlock(&member->lock);
    member->lost_ns = member->reported_qps = 0;
    membership_report_qps(member);
    return true;
}

/* The daemon is the policy's only writer, and it has gone. */
static void open_windows(struct gated_context *context, struct membership *member)
{
    struct gate_policy *policy = &member->gate.page->policy;

    spin_lock(&context->lock);
    *policy = (struct gate_policy){
        .epoch = policy->epoch + 1,
        .caps = {policy->caps[CAP_BITS], policy->caps[CAP_MESSAGES]},
        .chunk_bytes = policy->caps[CAP_BITS] ? policy->chunk_bytes : 0,
    };
    spin_unlock(&context->lock);
}

uint64_t membership_recover(struct gated_context *context, struct membership *member,
                            uint64_t now_ns)
{
    hang_up(member);
    /* A software device has died with its daemon, and what is held only needs to be flushed. */
    if (context->is_soft) {
        memset(member->gate.page->policy.caps, 0, sizeof(member->gate.page->policy.caps));
        open_windows(context, member);
        return NEVER;
    }
    if (!member->lost_ns)
        member->lost_ns = now_ns;
    if (rejoin(context, member))
        return NEVER;
    if (now_ns - member->lost_ns >= FROZEN_NS)
        open_windows(context, member);
    return now_ns + RETRY_NS;
}
