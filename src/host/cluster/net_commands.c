#include "host/cluster/net_commands.h"

#include <errno.h>
#include <stdlib.h>

#include "host/cluster/role_report.h"
#include "host/cluster/tunnel_report.h"
#include "host/net/changes.h"
#include "host/net/router_changes.h"
#include "host/net/slices.h"
#include "host/net/trace.h"
#include "host/net/trace_roles.h"
#include "host/policy/journal.h"
#include "host/report/json_reply.h"
#include "ipc/document.h"

#define USER_MAX_BYTES MIB
/*
 * Edits of different networks' rules or routers do not conflict, so an edit that loses a race with
 * another host is retried on the newer intent.
 */
#define RULES_TRIES 8

struct intent_edit {
    struct networks *networks;
    struct cluster *cluster; /* NULL without etcd. */
    const char *account;     /* NULL for an operator. */
    const char *part;        /* The name of a network or a router, or empty for the whole intent. */
    bool is_router;
    json_t *given;          /* The document that the user sent. */
    const json_t *expected; /* The revision on which the user based the document, or NULL. */
    bool is_dry_run;
    json_t *changes;
    uint64_t revision;
};

static json_t *receive_document(const struct caller *caller, const struct command *command)
{
    struct reason *reason = &command->reply->reason;
    size_t size;
    char *text =
        document_unpack(command->received->count == 1 ? command->received->fds[0] : -1,
                        caller->is_operator ? DOCUMENT_MAX_BYTES : USER_MAX_BYTES, &size, reason);
    json_t *document = text ? intent_load(text, size, reason) : NULL;

    free(text);
    return document;
}

/* Returns the status, with a new reference to the part of the intent that the caller may see. */
static struct networks_status read_visible(struct networks *networks, struct cluster *cluster,
                                           const struct caller *caller)
{
    struct networks_status running =
        cluster ? cluster_read_running(cluster) : networks_read(networks);
    json_t *all = running.snapshot.document;
    json_t *visible =
        caller->is_operator ? slice_for_display(all) : changes_view_for(all, caller->account->name);

    if (slice_is_partial(all))
        json_object_set(visible, "partial", json_true());
    running.snapshot.document = visible;
    json_decref(all);
    return running;
}

static json_t *show(struct networks *networks, struct cluster *cluster, const struct caller *caller)
{
    struct networks_status running = read_visible(networks, cluster, caller);
    json_t *datapath =
        datapath_describe(&networks->datapath, &networks->nic->overlay, running.snapshot.document);
    json_t *tunnels = tunnel_report_describe(&networks->nic->overlay, running.snapshot.document);
    json_t *roles = role_report_describe(&networks->nic->overlay, running.snapshot.document);

    /* The problem may name another account's endpoint. */
    if (!caller->is_operator)
        json_object_del(datapath, "problem");
    return json_pack("{s:I, s:s, s:s, s:o, s:o, s:o, s:o}", "revision",
                     (json_int_t)running.snapshot.revision, "host", running.host, "problem",
                     running.problem.text, "intent", running.snapshot.document, "tunnels", tunnels,
                     "datapath", datapath, "roles", roles);
}

static json_t *trace(struct networks *networks, struct cluster *cluster,
                     const struct caller *caller, json_t *request, struct reason *reason)
{
    json_t *document =
        (cluster ? cluster_read_running(cluster) : networks_read(networks)).snapshot.document;
    const char *account = caller->is_operator ? NULL : caller->account->name;
    struct intent intent;
    json_t *dispatch = NULL;

    json_object_set_new(request, "roles", role_report_describe(&networks->nic->overlay, document));
    if (slice_compile(document, &intent, reason) == 0) {
        trace_roles_activate(&intent, json_object_get(request, "roles"));
        dispatch = trace_explain(&intent, request, account, reason);
    }
    if (!dispatch && slice_is_partial(document)) {
        struct reason cause = *reason;

        reason_set(reason, 0,
                   "%.250s; without etcd, this host knows only the networks that it carries",
                   cause.text);
    }
    intent_free(&intent);
    json_decref(document);
    return dispatch;
}

/* A slice that became the cluster's intent would remove the networks of every other host. */
static int refuse_slice(const struct intent_edit *edit, const struct intent_snapshot *base,
                        struct reason *reason)
{
    if (slice_is_partial(edit->given))
        return reason_set(reason, -EINVAL,
                          "partial: the file has only the networks of one host, because 'fairverbs "
                          "net show' could not read etcd; applying it would remove all others");
    if (edit->cluster && *edit->part && slice_is_partial(base->document))
        return reason_set(reason, -EINVAL,
                          "etcd has no intent, and this host has only its own networks; an "
                          "operator must restore etcd, or apply a whole intent");
    return 0;
}

/* Returns a reference to the next document, or NULL with the cause. */
static json_t *build_next(const struct intent_edit *edit, const struct intent_snapshot *base,
                          struct reason *reason)
{
    if (refuse_slice(edit, base, reason))
        return NULL;
    if (edit->expected && (uint64_t)json_integer_value(edit->expected) != base->revision) {
        reason_set(reason, 0,
                   "it was made from revision %lld, and the intent is now at %ju; start again from "
                   "'fairverbs net show --json'",
                   json_integer_value(edit->expected), (uintmax_t)base->revision);
        return NULL;
    }

    json_t *next = *edit->part ? json_deep_copy(base->document) : json_incref(edit->given);
    if (!*edit->part) {
        changes_keep_owners_rules(base->document, next);
    } else if ((edit->is_router ? router_changes_edit : changes_edit_rules)(
                   next, edit->part, edit->given, edit->account, reason)) {
        json_decref(next);
        return NULL;
    }
    return next;
}

static int commit_edit(struct intent_edit *edit, const struct intent_snapshot *base, json_t *next,
                       struct reason *reason)
{
    struct networks *networks = edit->networks;
    int error = networks_check(networks, next, reason);

    if (error)
        return error;
    json_decref(edit->changes);
    edit->changes = changes_list(base->document, next);
    edit->revision = base->revision;
    if (!edit->changes)
        return reason_set(reason, -ENOMEM, "the daemon is out of memory");
    if (edit->is_dry_run || (base->revision && !json_array_size(edit->changes) &&
                             slice_is_partial(base->document) == slice_is_partial(next)))
        return 0;
    if (edit->cluster)
        return cluster_write(edit->cluster, base->revision, next, &edit->revision, reason);
    return networks_replace(networks, &(struct intent_snapshot){next, ++edit->revision}, reason);
}

/* Returns -EAGAIN if another host has changed the intent meanwhile. */
static int try_edit(struct intent_edit *edit, struct reason *reason)
{
    struct cluster *cluster = edit->cluster;
    struct intent_snapshot base;

    if (!cluster)
        base = networks_read(edit->networks).snapshot;
    else if (cluster_read(cluster, &base, reason))
        return -EIO;

    json_t *next = build_next(edit, &base, reason);
    int error = next ? commit_edit(edit, &base, next, reason) : -EINVAL;
    json_decref(next);
    json_decref(base.document);
    return error;
}

static json_t *apply(struct intent_edit *edit, struct reason *reason)
{
    json_t *expected = json_incref(json_object_get(edit->given, "revision"));
    int error = -EAGAIN;

    edit->expected = expected;
    json_object_del(edit->given, "revision");
    if (expected && !json_is_integer(expected))
        error =
            reason_set(reason, -EINVAL, "revision: give the number that 'fairverbs net show' does");
    pthread_mutex_lock(&edit->networks->edit_lock);
    for (int tries = *edit->part ? RULES_TRIES : 1; tries && error == -EAGAIN; tries--)
        error = try_edit(edit, reason);
    pthread_mutex_unlock(&edit->networks->edit_lock);
    json_decref(expected);
    if (!error)
        return json_pack("{s:I, s:o}", "revision", (json_int_t)edit->revision, "changes",
                         edit->changes);
    json_decref(edit->changes);
    return NULL;
}

static void log_edit(const struct caller *caller, const struct intent_edit *edit,
                     const json_t *result)
{
    size_t changes = json_array_size(json_object_get(result, "changes"));

    if (changes && *edit->part)
        journal_record(caller, "applied %s '%s' as revision %ju: %zu changed",
                       edit->is_router ? "router" : "the rules of network", edit->part,
                       (uintmax_t)edit->revision, changes);
    else if (changes)
        journal_record(caller, "applied an intent as revision %ju: %zu changed",
                       (uintmax_t)edit->revision, changes);
}

static json_t *dispatch(struct networks *networks, struct cluster *cluster,
                        const struct caller *caller, const struct command *command)
{
    const struct network_request *request = &command->request->network;
    struct reason *reason = &command->reply->reason;

    if (request->action == NETWORK_SHOW || request->action == NETWORK_SHOW_HOST)
        return show(networks, request->action == NETWORK_SHOW ? cluster : NULL, caller);
    if (request->action != NETWORK_TRACE && !caller->is_operator &&
        (request->action == NETWORK_SHOW_CLUSTER || !*request->network)) {
        reason_set(reason, 0, "only root and the daemon's owner may %s",
                   request->action == NETWORK_SHOW_CLUSTER
                       ? "see the cluster"
                       : "apply a whole intent; an owner gives a part with --network or --router");
        return NULL;
    }
    if (request->action == NETWORK_SHOW_CLUSTER)
        return cluster_describe(cluster, reason);

    struct intent_edit edit = {.networks = networks,
                               .cluster = cluster,
                               .account = caller->is_operator ? NULL : caller->account->name,
                               .part = request->network,
                               .is_router = request->is_router,
                               .given = receive_document(caller, command),
                               .is_dry_run = request->action != NETWORK_APPLY};
    json_t *result = !edit.given ? NULL
                     : request->action == NETWORK_TRACE
                         ? trace(networks, cluster, caller, edit.given, reason)
                         : apply(&edit, reason);
    if (result && request->action == NETWORK_APPLY)
        log_edit(caller, &edit, result);
    json_decref(edit.given);
    return result;
}

int net_command_execute(struct networks *networks, struct cluster *cluster,
                        const struct caller *caller, const struct command *command)
{
    const struct network_request *request = &command->request->network;

    if (request->action > NETWORK_APPLY || !memchr(request->network, 0, LIMIT_NAME_SIZE))
        return -EINVAL;

    json_t *result = dispatch(networks, cluster, caller, command);
    if (result && request->action == NETWORK_APPLY)
        datapath_await(&networks->datapath);
    return result ? json_reply_attach(command, result) : -EINVAL;
}
