#include "tools/kubernetes/shares.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ipc/client.h"
#include "tools/control/binding.h"

#define FILE_PREFIX "kubernetes-pod-"
#define DAEMON_TIMEOUT_MS 3000

struct bound_pod {
    char file_name[BINDING_FILE_NAME_SIZE];
    struct binding_file binding;
    bool has_ended;
};

/* The pods' bindings. Their folder is locked until close_pods(). */
struct bound_pods {
    int folder;
    size_t count;
    struct bound_pod *pods;
};

static void name_file(const struct pod *pod, char name[BINDING_FILE_NAME_SIZE])
{
    snprintf(name, BINDING_FILE_NAME_SIZE, FILE_PREFIX "%s" BINDING_SUFFIX, pod->uid);
}

static int is_pod_file(const struct dirent *entry)
{
    return strncmp(entry->d_name, FILE_PREFIX, strlen(FILE_PREFIX)) == 0 &&
           binding_file_is_named(entry->d_name);
}

static void close_pods(struct bound_pods *bound)
{
    free(bound->pods);
    close(bound->folder);
}

/* Leaves room for one more pod. A file that cannot be read is the daemon's to report. */
static int open_pods(struct bound_pods *bound, const struct agent_settings *settings,
                     struct reason *reason)
{
    struct dirent **entries = NULL;

    *bound = (struct bound_pods){.folder = binding_lock_folder(FOLDER_CREATE, reason)};
    if (bound->folder < 0)
        return bound->folder;

    int count = scandirat(bound->folder, ".", &entries, is_pod_file, NULL);
    bound->pods = count < 0 ? NULL : calloc(count + 1, sizeof(*bound->pods));
    for (int i = 0; i < count; i++) {
        struct bound_pod *pod = bound->pods ? &bound->pods[bound->count] : NULL;

        if (pod && !binding_file_read(bound->folder, entries[i]->d_name, &pod->binding, reason)) {
            memcpy(pod->file_name, entries[i]->d_name, strlen(entries[i]->d_name) + 1);
            pod->has_ended = pod_has_ended(settings, pod->binding.cgroup);
            bound->count++;
        }
        free(entries[i]);
    }
    free(entries);
    if (bound->pods)
        return 0;
    reason_set(reason, -EIO, "cannot list the bindings: %s", strerror(errno));
    close_pods(bound);
    return -EIO;
}

static void disconnect(struct shares *shares)
{
    if (shares->socket >= 0)
        close(shares->socket);
    shares->socket = -1;
    shares->are_accounts_set = false;
}

/* A namespace without pods goes back to the terms of the configuration file. */
static int set_account(struct shares *shares, const struct bound_pods *bound, const char *account,
                       struct reason *reason)
{
    struct request request = {.type = REQUEST_SET_ACCOUNT};
    struct terms *terms = &request.terms.terms;
    struct reply reply;
    uint64_t units = 0;

    for (const struct bound_pod *pod = bound->pods; pod < bound->pods + bound->count; pod++) {
        if (!pod->has_ended && strcmp(pod->binding.account, account) == 0)
            units += terms_weight(&pod->binding.terms);
    }
    snprintf(request.terms.account, sizeof(request.terms.account), "%s", account);
    terms->withdrawn = 1U << TERM_WEIGHT | 1U << TERM_MIN_RATE;
    if (units) {
        terms_set(terms, TERM_WEIGHT, min_u64(units, LIMIT_WEIGHT));
        terms_set(terms, TERM_MIN_RATE, units * shares->settings->unit_bps);
    }

    int error = client_ask(shares->socket, &request, &reply, reason);
    if (error == -EAGAIN)
        disconnect(shares);
    return error;
}

static int read_daemon(struct shares *shares, struct reason *reason)
{
    struct status status;

    if (shares->socket < 0 &&
        (shares->socket = client_connect_within(DAEMON_TIMEOUT_MS, reason)) < 0)
        return shares->socket;

    int error = client_read_terms(shares->socket, &shares->default_terms, reason);
    if (error || (error = client_read_status(shares->socket, &status, reason))) {
        disconnect(shares);
        return error;
    }
    if (status.header.capacity_bps)
        shares->capacity_bps = status.header.capacity_bps;
    status_free(&status);
    return 0;
}

/* A binding goes after its units, so that a failure leaves a record of what remains to be done. */
static int settle(struct shares *shares, const struct bound_pods *bound, struct reason *reason)
{
    const struct bound_pod *pod, *end = bound->pods + bound->count;
    int failure = 0, error;

    for (pod = bound->pods; pod < end; pod++) {
        if (pod->has_ended && (error = set_account(shares, bound, pod->binding.account, reason)))
            failure = error;
        else if (pod->has_ended)
            unlinkat(bound->folder, pod->file_name, 0);
    }
    for (pod = bound->pods; !shares->are_accounts_set && pod < end; pod++) {
        if ((error = set_account(shares, bound, pod->binding.account, reason)))
            failure = error;
    }
    shares->are_accounts_set |= !failure;
    return failure;
}

int shares_refresh(struct shares *shares, struct reason *reason)
{
    struct bound_pods bound;
    bool was_connected = shares->socket >= 0;
    int error = read_daemon(shares, reason);

    /* The connection may have been to a daemon that has since been replaced. */
    if (error && was_connected)
        error = read_daemon(shares, reason);
    if (error || (error = open_pods(&bound, shares->settings, reason)))
        return error;
    error = settle(shares, &bound, reason);
    close_pods(&bound);
    return error;
}

static int add_pod(struct shares *shares, struct bound_pods *bound, const struct pod *pod,
                   struct reason *reason)
{
    struct bound_pod *slot = bound->pods;
    char name[BINDING_FILE_NAME_SIZE];

    name_file(pod, name);
    while (slot < bound->pods + bound->count && strcmp(slot->file_name, name) != 0)
        slot++;

    bool is_new = slot == bound->pods + bound->count;
    uint64_t id = is_new ? binding_new_id() : slot->binding.id;
    *slot = (struct bound_pod){.binding = pod->binding};
    slot->binding.id = id;
    bound->count += is_new;

    int error = binding_file_write(bound->folder, name, &slot->binding, reason);
    if (error || !is_new)
        return error;
    /* Without an answer, the daemon may yet apply the terms. The binding then stays as a record. */
    error = set_account(shares, bound, pod->binding.account, reason);
    if (error && shares->socket >= 0)
        unlinkat(bound->folder, name, 0);
    return error;
}

int shares_admit(struct shares *shares, const struct pod *pod, struct reason *reason)
{
    struct bound_pods bound;
    int error = shares_refresh(shares, reason);

    /* A failure that concerns another namespace does not keep this pod out. */
    if (shares->socket < 0 || (error = open_pods(&bound, shares->settings, reason)))
        return error;
    error = add_pod(shares, &bound, pod, reason);
    close_pods(&bound);
    return error;
}

bool shares_is_bound(const struct pod *pod)
{
    char name[BINDING_FILE_NAME_SIZE];
    struct reason reason;
    int folder = binding_lock_folder(FOLDER_FIND, &reason);

    if (folder < 0)
        return false;
    name_file(pod, name);

    bool exists = faccessat(folder, name, F_OK, 0) == 0;
    close(folder);
    return exists;
}
