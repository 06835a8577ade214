/*
 * `fairverbs env` prints the environment that `fairverbs run` would set, for a shell, Slurm,
 * systemd or a container runtime to apply.
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "abi/library.h"
#include "base/os/self.h"
#include "config/options.h"
#include "ipc/client.h"
#include "params/gate_variables.h"
#include "params/tenant_spec.h"
#include "tools/common/command.h"
#include "tools/common/json_output.h"
#include "tools/run/commands.h"
#include "tools/run/container_mounts.h"
#include "tools/run/enrolment.h"
#include "tools/run/job_start.h"

enum format {
    FORMAT_SHELL,
    FORMAT_SLURM,
    FORMAT_SYSTEMD,
    FORMAT_CDI,
};

struct env {
    struct tenant_spec spec;
    enum format format;
    bool names_account_or_endpoint; /* By an option, which is never taken for a stray. */
    struct terms account;           /* All zero if no daemon runs. */
};

static int set_format(void *env, const char *text, struct reason *reason)
{
    static const char *const names[] = {"shell", "slurm", "systemd", "cdi"};

    for (enum format format = 0; format < ARRAY_SIZE(names); format++) {
        if (strcasecmp(text, names[format]) == 0) {
            ((struct env *)env)->format = format;
            return 0;
        }
    }
    return reason_set(reason, -EINVAL, "give shell, slurm, systemd or cdi");
}

static int set_cdi(void *env, const char *text, struct reason *reason)
{
    (void)text;
    return set_format(env, "cdi", reason);
}

static const struct command_spec command = {
    .name = "fairverbs env",
    .summary = "Prints the variables that put programs under the running daemon, for a shell, a\n"
               "Slurm task prolog, a unit's EnvironmentFile or a container runtime.",
    .example = "eval \"$(fairverbs env --tenant training)\"",
    .options =
        (const struct option_spec[]){
            {"format", "FORMAT", "shell, slurm, systemd or cdi (default: shell)", set_format},
            {"cdi", NULL, "print a Container Device Interface file", set_cdi},
            {"tenant", "NAME", "join this tenant (default: one for each program, or Slurm job)",
             enrolment_set_tenant},
            ENROLMENT_OPTIONS,
            {0},
        },
};

/* Returns the name of a variable that enrolment may set, or NULL after the last. */
static const char *variable_at(const struct env *env, size_t index)
{
    static const char *const first[] = {ENROLMENT_LISTS, FOLDER_VARIABLE, ACCOUNT_VARIABLE,
                                        ENDPOINT_VARIABLE};

    for (size_t i = 0; env->account.values[TERM_REQUIRE_GATE] && gate_variable_at(i); i++) {
        if (index-- == 0)
            return gate_variable_at(i)->name;
    }
    return index < ARRAY_SIZE(first) ? first[index]
                                     : tenant_spec_variable(index - ARRAY_SIZE(first));
}

static void print_for_systemd(const char *name, const char *value)
{
    printf("%s=\"", name);
    for (; *value; value++)
        printf("%s%c", strchr("\"\\`$", *value) ? "\\" : "", *value);
    printf("\"\n");
}

/* `was_set` has a bit for each variable that this process inherited, and may have to unset. */
static int print_lines(const struct env *env, uint32_t was_set, struct reason *reason)
{
    enum format format = env->format;
    const char *name, *value;

    for (size_t i = 0; format == FORMAT_SLURM && (name = variable_at(env, i)); i++) {
        if ((value = getenv(name)) && strchr(value, '\n'))
            return reason_set(reason, -EINVAL, "a task prolog cannot pass the newline in $%s",
                              name);
    }
    for (size_t i = 0; (name = variable_at(env, i)); i++) {
        if (!(value = getenv(name))) {
            if (was_set >> i & 1)
                printf("unset %s\n", name);
        } else if (format == FORMAT_SYSTEMD) {
            print_for_systemd(name, value);
        } else if (format == FORMAT_SLURM) {
            /* Slurm takes everything after the '=' literally, so the value is not quoted. */
            printf("export %s=%s\n", name, value);
        } else {
            printf("export %s=", name);
            command_print_quoted(stdout, (char *const[]){(char *)value, NULL});
            putchar('\n');
        }
    }
    return 0;
}

static bool is_cdi_name(const char *name)
{
    for (const char *at = name; *at; at++) {
        if (!isalnum((unsigned char)*at) && (at == name || !at[1] || !strchr("_-.:", *at)))
            return false;
    }
    return true;
}

/* Returns NULL if a path is not UTF-8. */
static json_t *describe_mounts(const char *libraries)
{
    struct container_mount mounts[CONTAINER_MOUNT_COUNT];
    json_t *list = json_array();

    container_mounts_list(libraries, getenv(FOLDER_VARIABLE), mounts);
    for (size_t i = 0; i < CONTAINER_MOUNT_COUNT; i++) {
        json_t *mount = json_pack("{s:s, s:s, s:s, s:[s, s, s, s]}", "hostPath",
                                  mounts[i].host_path, "containerPath", mounts[i].container_path,
                                  "type", "bind", "options", "bind", "ro", "nosuid", "nodev");

        if (json_array_append_new(list, mount)) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

/* Prints a Container Device Interface file. */
static int print_cdi(const struct env *env, struct reason *reason)
{
    const struct tenant_spec *spec = &env->spec;
    char libraries[PATH_MAX], list[PATH_MAX];
    const char *name;

    if (!is_cdi_name(spec->name))
        return reason_set(reason, -EINVAL,
                          "--tenant names the CDI device, so give letters and digits, with any of "
                          "_-.: between them");
    if (self_find(LIBRARY_FOLDER, libraries, reason) ||
        self_find(LIBRARY_CONTAINER_LIST, list, reason))
        return -ENOENT;

    json_t *variables = json_array();
    json_t *edits = json_pack("{s:o, s:o}", "env", variables, "mounts", describe_mounts(libraries));
    if (!edits)
        return reason_set(reason, -EINVAL, "a CDI file needs paths that are UTF-8");
    unsetenv("LD_PRELOAD");
    unsetenv("LD_LIBRARY_PATH");
    setenv(FOLDER_VARIABLE, FOLDER_OF_SYSTEM, 1);
    for (size_t i = 0; (name = variable_at(env, i)); i++) {
        if (getenv(name))
            json_array_append_new(variables, json_sprintf("%s=%s", name, getenv(name)));
    }
    if (json_output_print(json_pack("{s:s, s:s, s:[{s:s, s:o}]}", "cdiVersion", "0.5.0", "kind",
                                    "fairverbs/rdma", "devices", "name",
                                    *spec->name ? spec->name : "default", "containerEdits", edits)))
        return reason_set(reason, -ENOMEM, "cannot print the file");
    return 0;
}

static int name_from_slurm_job(struct tenant_spec *spec, struct reason *reason)
{
    const char *job = getenv("SLURM_JOB_ID");
    char name[LIMIT_NAME_SIZE];

    if (*spec->name || !job || !*job)
        return 0;
    snprintf(name, sizeof(name), "job-%s", job);
    return tenant_spec_set_name(spec, name, reason);
}

/* A missing daemon gets only a warning, because it may start before the programs. */
static int read_account(struct terms *account, struct reason *reason)
{
    int socket = client_connect(reason);

    if (socket == -EPERM)
        return socket;
    if (socket < 0) {
        log_line("warning: %s", reason->text);
        return 0;
    }

    int error = client_read_terms(socket, account, reason);
    close(socket);
    return error;
}

/*
 * Exports the daemon's folder as an absolute path, because the programs may start in any directory
 * and as any user.
 */
static int export_folder(struct reason *reason)
{
    char folder[PATH_MAX], here[PATH_MAX], absolute[2 * PATH_MAX];

    folder_choose(folder);
    if (*folder != '/' && !getcwd(here, sizeof(here)))
        return reason_set(reason, -errno, "cannot resolve %.200s: %s", folder, strerror(errno));
    snprintf(absolute, sizeof(absolute), "%s%s%s", *folder == '/' ? "" : here,
             *folder == '/' ? "" : "/", folder);
    return setenv(FOLDER_VARIABLE, absolute, 1) ? reason_set(reason, -ENOMEM, "out of memory") : 0;
}

static int print_env(struct env *env, struct reason *reason)
{
    static const char *const lists[] = {ENROLMENT_LISTS};
    /* A unit or a container does not inherit this command's environment. */
    bool inherits_nothing = env->format == FORMAT_SYSTEMD || env->format == FORMAT_CDI;
    uint32_t was_set = 0;
    int error = 0;

    if (env->format == FORMAT_SLURM && !env->names_account_or_endpoint)
        job_start_prepare(&env->account);
    else if ((error = read_account(&env->account, reason)))
        return error;
    for (size_t i = 0; !inherits_nothing && variable_at(env, i); i++)
        was_set |= (getenv(variable_at(env, i)) != NULL) << i;
    for (size_t i = 0; inherits_nothing && i < ARRAY_SIZE(lists); i++)
        unsetenv(lists[i]);
    for (size_t i = 0; inherits_nothing && gate_variable_at(i); i++)
        unsetenv(gate_variable_at(i)->name);
    error = env->format == FORMAT_SLURM ? name_from_slurm_job(&env->spec, reason) : 0;
    if (error || (error = export_folder(reason)) ||
        (error = enrolment_export(&env->spec, &env->account, reason)))
        return error;
    return env->format == FORMAT_CDI ? print_cdi(env, reason) : print_lines(env, was_set, reason);
}

int command_env(int argc, char **argv)
{
    struct env env = {0};
    struct reason reason;
    const char *account = getenv(ACCOUNT_VARIABLE), *endpoint = getenv(ENDPOINT_VARIABLE);

    enum options_outcome outcome = options_parse(&command, argc, argv, &env, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    env.names_account_or_endpoint =
        getenv(ACCOUNT_VARIABLE) != account || getenv(ENDPOINT_VARIABLE) != endpoint;
    if (print_env(&env, &reason) == 0)
        return 0;
    log_line("%s", reason.text);
    return 1;
}
