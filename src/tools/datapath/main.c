/*
 * fairverbs-datapath, the privileged helper of virtual networks. The helper decides nothing: it
 * gets a plan from the daemon, programs the kernel with it, and reports what the kernel has sent.
 * docs/services/kernel-datapath.md describes it.
 */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "abi/datapath.h"
#include "config/options.h"
#include "tools/common/interrupt.h"
#include "tools/datapath/firewall.h"
#include "tools/datapath/plan.h"
#include "tools/datapath/switch.h"
#include "tools/datapath/uplink.h"

#define IDLE_REPORT_NS (200 * MILLISECOND)
/* How often the helper checks its firewall, and tries again what has failed. */
#define CHECK_INTERVAL_NS (2 * SECOND)

struct helper {
    int socket, wake_fd;
    json_t *plan;
    json_int_t generation; /* Of `plan`. */
    struct firewall firewall;
    struct kernel_switch *kernel_switch; /* NULL unless the kernel's datapath works here. */
    struct reason problem;               /* Why the plan is not in force, or empty. */
    struct reason logged;                /* The problem of the last report. */
    uint64_t next_check_ns;
    struct uplinks uplinks;
};

static const struct command_spec command = {
    .name = "fairverbs-datapath",
    .summary = "Lets the kernel carry the IP traffic of virtual networks on the intent's\n"
               "\"kernel_hosts\", and gives the uplinks of routers source NAT.\n"
               "It needs CAP_NET_ADMIN, CAP_NET_BIND_SERVICE and CAP_SYS_ADMIN.",
    .example = "systemctl enable --now fairverbs-datapath",
    .options = (const struct option_spec[]){{0}},
};

static void stop_switch(struct helper *helper)
{
    switch_destroy(helper->kernel_switch);
    helper->kernel_switch = NULL;
}

static bool moves_socket(const json_t *old_plan, const json_t *plan)
{
    const json_t *old = json_object_get(old_plan, "underlay");
    const json_t *new = json_object_get(plan, "underlay");

    return integer_at(old, "port") != integer_at(new, "port") ||
           !json_equal(json_object_get(old, "host"), json_object_get(new, "host"));
}

/* No switch runs without the firewall. */
static int put_in_force(struct helper *helper, bool is_new, bool is_check_due, const json_t *rates,
                        struct reason *reason)
{
    json_t *underlay = json_object_get(helper->plan, "underlay");
    int error = 0;

    if (is_new || *helper->problem.text)
        error = firewall_apply(&helper->firewall, underlay, reason);
    if (error || (is_check_due && (error = firewall_check(&helper->firewall, reason))) || !underlay)
        return error;
    if (!helper->kernel_switch && !(helper->kernel_switch = switch_create(reason)))
        return -EIO;
    if (is_check_due)
        json_object_clear(helper->kernel_switch->failures);
    return switch_apply(helper->kernel_switch, helper->socket, helper->plan, rates, reason);
}

static void follow(struct helper *helper, const json_t *answer)
{
    json_t *plan = json_object_get(answer, "plan");
    bool is_check_due = clock_now_ns() >= helper->next_check_ns;
    struct reason reason;

    if (is_check_due)
        helper->next_check_ns = clock_now_ns() + CHECK_INTERVAL_NS;
    if (plan) {
        if (moves_socket(helper->plan, plan))
            stop_switch(helper);
        json_decref(helper->plan);
        helper->plan = json_incref(plan);
        helper->generation = integer_at(answer, "generation");
    }
    if (plan || is_check_due)
        uplinks_apply(&helper->uplinks, json_object_get(helper->plan, "nat"));
    if (*helper->problem.text && !plan && !is_check_due)
        return;
    if (put_in_force(helper, plan, is_check_due, json_object_get(answer, "rates"), &reason) == 0) {
        *helper->problem.text = '\0';
        return;
    }
    helper->problem = reason;
    stop_switch(helper);
}

static json_t *make_report(struct helper *helper)
{
    struct kernel_switch *running = helper->kernel_switch;
    const char *problem =
        *helper->problem.text ? helper->problem.text : helper->uplinks.problem.text;

    if (running && json_object_size(running->failures))
        problem = json_string_value(json_object_iter_value(json_object_iter(running->failures)));
    if (*problem && strcmp(problem, helper->logged.text) != 0)
        log_line("warning: %s", problem);
    reason_set(&helper->logged, 0, "%s", problem);
    return json_pack("{s:I, s:s*, s:o*, s:o*}", "generation", helper->generation, "mac",
                     running ? running->mac.text : NULL, "problem",
                     *problem ? json_string(problem) : NULL, "sent",
                     running ? switch_take_sent(running) : NULL);
}

/* Serves one connection until the connection fails or a signal arrives. */
static void serve(struct helper *helper, struct reason *reason)
{
    struct pollfd watched[] = {{helper->wake_fd, POLLIN, 0}, {helper->socket, POLLIN, 0}};
    json_t *answer;

    while (interrupt_sleep(0) == 0 &&
           (answer = plan_exchange(helper->socket, make_report(helper), reason))) {
        /* The daemon holds commands back until it hears that their plan is in force. */
        uint64_t pause_ns = json_object_get(answer, "plan") ? 0
                            : json_object_size(json_object_get(answer, "rates"))
                                ? DATAPATH_REPORT_NS
                                : IDLE_REPORT_NS;

        follow(helper, answer);
        json_decref(answer);
        sd_notify(false, "WATCHDOG=1");
        poll(watched, ARRAY_SIZE(watched), (int)(pause_ns / MILLISECOND));
        eventfd_read(helper->wake_fd, &(eventfd_t){0});
    }
}

/* Without the daemon, nothing would apply a change of the rules or count the traffic. */
static void disconnect(struct helper *helper)
{
    close(helper->socket);
    stop_switch(helper);
    uplinks_apply(&helper->uplinks, NULL);
    firewall_forget(&helper->firewall);
    json_decref(helper->plan);
    *helper = (struct helper){.wake_fd = helper->wake_fd};
}

static int run(struct helper *helper)
{
    struct reason reason, logged = {""};

    do {
        sd_notify(false, "WATCHDOG=1");
        helper->socket = plan_connect(helper->wake_fd, &reason);
        if (helper->socket == -EPERM || helper->socket == -EEXIST) {
            log_line("%s", reason.text);
            return EXIT_FAILURE;
        }
        if (helper->socket >= 0) {
            uplinks_init(&helper->uplinks);
            log_line("ready");
            *logged.text = '\0';
            serve(helper, &reason);
            disconnect(helper);
        }
        if (interrupt_sleep(0) == 0 && strcmp(reason.text, logged.text) != 0)
            log_line("waiting for the daemon: %s", (logged = reason).text);
    } while (interrupt_sleep(IDLE_REPORT_NS) == 0);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct reason reason;

    log_set_name(command.name);

    enum options_outcome outcome = options_parse(&command, argc, argv, NULL, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);

    int trial = namespace_create(&reason);
    if (trial < 0) {
        log_line("%s", reason.text);
        return EXIT_FAILURE;
    }
    close(trial);
    interrupt_catch();
    return run(&(struct helper){.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)});
}
