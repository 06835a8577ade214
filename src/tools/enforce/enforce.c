/*
 * `fairverbs enforce` turns accounts' terms into limits that the kernel and the NIC hold, and that
 * therefore bind a program which bypasses the gate. The daemon has no privilege, so it only says
 * which virtual functions and cgroups each account has, and which terms are in force.
 */
#include "tools/enforce/enforce.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "config/options.h"
#include "config/rulebook.h"
#include "ipc/client.h"
#include "tools/common/daemon_json.h"
#include "tools/enforce/cgroup_limits.h"
#include "tools/enforce/vf_rates.h"

struct enforcement {
    bool is_dry_run, has_failed;
};

OPTION_FLAG(set_dry_run, struct enforcement, is_dry_run)

static const struct command_spec command = {
    .name = "fairverbs enforce",
    .summary = "Gives each account's virtual functions its rates, and its cgroups its quotas, so\n"
               "that they bind programs which bypass the gate. Run it as root. It prints the\n"
               "equivalent commands.",
    .example = "sudo fairverbs enforce --dry-run",
    .options =
        (const struct option_spec[]){
            {"dry-run", NULL, "print the commands, and change nothing", set_dry_run},
            {0},
        },
};

/* One account's failure must not leave the later accounts without limits. */
static void report_failure(struct enforcement *enforcement, const char *account,
                           const struct reason *reason)
{
    fflush(stdout);
    log_line("account '%s': %s", account, reason->text);
    enforcement->has_failed = true;
}

/* A job's account is in no list until the job connects, so ask as a member of the account. */
static int read_terms(const char *account, struct terms *terms, struct reason *reason)
{
    struct request request = {.type = REQUEST_ASSUME_ACCOUNT};
    struct reply reply;
    int socket = client_connect(reason);

    if (socket < 0)
        return socket;
    snprintf(request.terms.account, sizeof(request.terms.account), "%s", account);

    int error = client_ask(socket, &request, &reply, reason);
    if (!error)
        error = client_read_terms(socket, terms, reason);
    close(socket);
    return error;
}

static int limit_function(const char *account, const char *name, bool is_dry_run,
                          struct reason *reason)
{
    struct virtual_function function;
    struct reason cause;
    struct terms terms;
    int error = virtual_function_parse(name, strlen(name), &function, reason);

    if (error || (error = read_terms(account, &terms, reason)))
        return error;
    printf("# account %s\n", account);
    error = vf_rates_apply(&function, &terms, is_dry_run, &cause);
    return error ? reason_set(reason, error, "cannot set the rates of %s: %.250s", name, cause.text)
                 : 0;
}

static void limit_functions(struct enforcement *enforcement, json_t *functions)
{
    const char *account, *name;
    struct reason reason;
    json_t *each;
    size_t i;

    json_array_foreach (functions, i, each) {
        if (json_unpack(each, "{s:s, s:s}", "account", &account, "vf", &name) == 0 &&
            limit_function(account, name, enforcement->is_dry_run, &reason))
            report_failure(enforcement, account, &reason);
    }
}

/*
 * Collects the rules that have only a cgroup. A rule that also has ids leaves some of the cgroup's
 * processes to other accounts, and the kernel cannot tell those processes apart.
 */
static int collect_cgroup_rules(json_t *rules, struct rulebook *rulebook, struct reason *reason)
{
    const char *account, *cgroup;
    int line, has_ids, error = 0;
    json_t *each;
    size_t i;

    json_array_foreach (rules, i, each) {
        if (json_unpack(each, "{s:s, s:i, s:s, s:b}", "account", &account, "line", &line, "cgroup",
                        &cgroup, "has_ids", &has_ids) ||
            !*cgroup)
            continue;
        if (has_ids)
            log_line("warning: [account %s] on line %d also has a uid or a gid, so its cgroup may "
                     "hold other accounts, and is left alone",
                     account, line);
        else if ((error = rulebook_add_section(rulebook, account, line, reason)) ||
                 (error = rulebook_set(rulebook, "cgroup", cgroup, reason)))
            return error;
    }
    return 0;
}

static int limit_cgroup(const struct rdma_hierarchy *hierarchy, const char *folder,
                        const char *account, bool is_dry_run, struct reason *reason)
{
    struct terms terms;
    int error = read_terms(account, &terms, reason);

    if (error)
        return error;
    if (cgroup_limits_are_incomplete(&terms))
        log_line("warning: account '%s': the kernel limits only the total of objects, which needs "
                 "all of max-pd, max-qp, max-cq and max-mr",
                 account);
    if (!cgroup_limits_are_given(&terms))
        return 0;
    printf("# account %s\n", account);
    error = cgroup_limits_apply(hierarchy, folder, &terms, is_dry_run, reason);
    /* A job may end at any moment. */
    return error && access(folder, F_OK) == 0 ? error : 0;
}

static void limit_cgroups_of_rule(struct enforcement *enforcement,
                                  const struct rdma_hierarchy *hierarchy,
                                  const struct rulebook *rulebook,
                                  const struct account_section *rule)
{
    char account[LIMIT_NAME_SIZE];
    struct reason reason;
    glob_t folders;

    rdma_hierarchy_list(hierarchy, rule->cgroup, &folders);
    if (!folders.gl_pathc)
        log_line("warning: [account %s] on line %d matches no cgroup under %s", rule->name,
                 rule->line_number, hierarchy->root);
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        const char *folder = folders.gl_pathv[i];
        struct identity member = {.cgroups = folder + strlen(hierarchy->root)};

        if (rulebook_assign(rulebook, &member, account) == rule &&
            limit_cgroup(hierarchy, folder, account, enforcement->is_dry_run, &reason))
            report_failure(enforcement, account, &reason);
    }
    globfree(&folders);
}

static void limit_cgroups(struct enforcement *enforcement, const struct rulebook *rulebook)
{
    struct rdma_hierarchy hierarchy;
    struct reason reason;

    if (rulebook->count && rdma_hierarchy_find(&hierarchy, &reason)) {
        report_failure(enforcement, rulebook->sections[0].name, &reason);
        return;
    }
    for (size_t i = 0; i < rulebook->count; i++)
        limit_cgroups_of_rule(enforcement, &hierarchy, rulebook, &rulebook->sections[i]);
}

static int enforce(struct enforcement *enforcement, json_t *report, struct reason *reason)
{
    json_t *functions = json_object_get(report, "functions");
    struct rulebook rulebook = {0};
    int error = collect_cgroup_rules(json_object_get(report, "rules"), &rulebook, reason);

    if (!error && !rulebook.count && !json_array_size(functions))
        error = reason_set(reason, -ENOENT,
                           "no account has a vf, or a rule with only a cgroup, in the daemon's "
                           "configuration file; see fairverbs.conf(5)");
    if (!error) {
        limit_functions(enforcement, functions);
        limit_cgroups(enforcement, &rulebook);
    }
    rulebook_free(&rulebook);
    return error;
}

int command_enforce(int argc, char **argv)
{
    struct enforcement enforcement = {0};
    struct reason reason;

    enum options_outcome outcome = options_parse(&command, argc, argv, &enforcement, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);

    json_t *report =
        daemon_json_call(&(struct request){.type = REQUEST_LIST_RULES}, NULL, 0, &reason);
    if (!report || enforce(&enforcement, report, &reason)) {
        log_line("%s", reason.text);
        enforcement.has_failed = true;
    }
    json_decref(report);
    return enforcement.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
