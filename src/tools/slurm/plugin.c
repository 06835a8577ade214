/*
 * The SPANK plugin, which makes each Slurm job a bound tenant. docs/guides/slurm.md is its manual.
 *
 *     srun, sbatch, salloc   check the options, so that a bad one stops the submission
 *     the job's prolog       names the job's Slurm account, if the site shares by those
 *     each step, as root     binds the job's cgroup, before the step's first task may run
 *     each task, as its user takes the variables that `fairverbs env` prints
 *     the job's epilog       ends the binding
 *
 * On a node every hook succeeds, whatever has gone wrong: Slurm would fail the job, and for most
 * hooks drain the node. Each process of Slurm has a copy of the state below, and calls the hooks
 * from one thread.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#pragma GCC visibility push(default)
#include <slurm/spank.h>
SPANK_PLUGIN(fairverbs, 1)
#pragma GCC visibility pop

#include "ipc/folder.h"
#include "params/terms.h"
#include "tools/slurm/job_cgroup.h"
#include "tools/slurm/job_terms.h"
#include "tools/slurm/program.h"

#define OPTION_COUNT 3

static int take_option(int term, const char *text, int is_on_node);

static struct spank_option options[OPTION_COUNT] = {
    {"rdma-weight", "N", "the job's weight among the jobs of its RDMA account", true, TERM_WEIGHT,
     take_option},
    {"rdma-max-rate", "RATE", "the most that the job may move on each RDMA port, such as 10Gbit",
     true, TERM_MAX_RATE, take_option},
    {"rdma-class", "CLASS", "pin the class of the job's RDMA traffic: latency, rate or bulk", true,
     TERM_CLASS, take_option},
};

static struct site site;
static struct terms job_terms;
/* Why a node has ignored an option, for the step's first task to report. */
static struct reason refusal;

/* A command line of `fairverbs`, with room for the texts that it points to. */
struct command_line {
    const char *words[PROGRAM_MAX_ARGUMENTS + 1];
    size_t count;
    char tenant[LIMIT_NAME_SIZE];
    char flags[OPTION_COUNT][LIMIT_NAME_SIZE + sizeof(struct term_text)];
};

/* A node checks again, because a user can submit with a plugstack.conf of their own. */
static int take_option(int term, const char *text, int is_on_node)
{
    struct reason cause;

    if (job_terms_set(&job_terms, &site, term, text ? text : "", &cause) == 0)
        return 0;
    reason_set(&refusal, 0, "--rdma-%s '%.100s': %s", term_specs[term].key, text ? text : "",
               cause.text);
    if (is_on_node)
        return 0;
    slurm_error("%s", refusal.text);
    return -1;
}

/* Returns whether every argument is good. */
static bool read_site(int count, char **arguments)
{
    struct reason cause;
    bool is_good = true;

    site_init(&site);
    for (int i = 0; i < count; i++) {
        if (site_set(&site, arguments[i], &cause)) {
            slurm_error("fairverbs: '%s' in plugstack.conf: %s", arguments[i], cause.text);
            is_good = false;
        }
    }
    return is_good;
}

static void add_word(struct command_line *line, const char *word)
{
    line->words[line->count++] = word;
}

/* Starts a command line with two words and the name of the job's tenant. */
static void begin_line(struct command_line *line, spank_t spank, const char *first,
                       const char *second)
{
    uint32_t job = 0;

    spank_get_item(spank, S_JOB_ID, &job);
    *line = (struct command_line){.words = {first, second, line->tenant}, .count = 3};
    snprintf(line->tenant, sizeof(line->tenant), "job-%" PRIu32, job);
}

/* With `resets`, a term that the step does not give returns to its default. */
static void add_terms(struct command_line *line, bool resets)
{
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        enum term term = options[i].val;
        uint64_t value = term == TERM_MAX_RATE ? stricter(job_terms.values[term], site.max_rate_bps)
                                               : job_terms.values[term];

        snprintf(line->flags[i], sizeof(line->flags[i]), "--%s=%s", term_specs[term].key,
                 value ? term_format(term, value).text : "default");
        if (value || resets)
            add_word(line, line->flags[i]);
    }
}

/* Runs the command, and passes each line of its output to `handle`. */
static void run(spank_t spank, const struct command_line *line, char *const *environment,
                void (*handle)(spank_t spank, char *text))
{
    struct reason reason;
    char *text = NULL;
    size_t size = 0;
    FILE *output = program_run(line->words, environment, &reason);

    if (!output) {
        slurm_error("fairverbs: %s", reason.text);
        return;
    }
    while (getline(&text, &size, output) > 0) {
        text[strcspn(text, "\n")] = '\0';
        handle(spank, text);
    }
    free(text);
    fclose(output);
}

static void log_as_error(spank_t spank, char *text)
{
    (void)spank;
    slurm_error("%s", text);
}

static void log_for_debugging(spank_t spank, char *text)
{
    (void)spank;
    slurm_debug("%s", text);
}

/* Root's commands get nothing of the job's environment. */
static void run_as_root(spank_t spank, const struct command_line *line,
                        void (*log)(spank_t spank, char *text))
{
    char folder[sizeof(FOLDER_VARIABLE "=") + sizeof(site.folder)];

    snprintf(folder, sizeof(folder), FOLDER_VARIABLE "=%s", site.folder);
    run(spank, line, (char *const[]){folder, NULL}, log);
}

static bool is_first_task(spank_t spank)
{
    int task;

    return spank_get_item(spank, S_TASK_ID, &task) == ESPANK_SUCCESS && task == 0;
}

int slurm_spank_init(spank_t spank, int count, char **arguments)
{
    bool is_good = read_site(count, arguments);

    for (size_t i = 0; i < OPTION_COUNT; i++)
        spank_option_register(spank, &options[i]);
    return is_good || spank_context() == S_CTX_REMOTE ? 0 : -1;
}

/* Only the prolog's SLURM_JOB_ACCOUNT comes from the controller. A step's comes from its user. */
int slurm_spank_job_prolog(spank_t spank, int count, char **arguments)
{
    const char *account = getenv("SLURM_JOB_ACCOUNT");
    struct command_line line;

    read_site(count, arguments);
    if (!site.uses_slurm_accounts || !account || !*account)
        return 0;
    begin_line(&line, spank, "tenant", "bind");
    add_word(&line, "--account");
    add_word(&line, account);
    run_as_root(spank, &line, log_as_error);
    return 0;
}

/* The task is in its cgroup by now, and waits until this hook has run for every task. */
int slurm_spank_task_post_fork(spank_t spank, int count, char **arguments)
{
    char cgroup[PATH_MAX];
    struct command_line line;
    pid_t task;

    (void)count, (void)arguments;
    if (!is_first_task(spank) || spank_get_item(spank, S_TASK_PID, &task) != ESPANK_SUCCESS)
        return 0;
    if (!job_cgroup_find(task, cgroup)) {
        slurm_info("fairverbs: the job has no cgroup, so it can leave its tenant; set "
                   "ProctrackType=proctrack/cgroup");
        return 0;
    }
    begin_line(&line, spank, "tenant", "bind");
    add_word(&line, "--cgroup");
    add_word(&line, cgroup);
    add_terms(&line, true);
    run_as_root(spank, &line, log_as_error);
    return 0;
}

static char *after_prefix(char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/*
 * Applies an "export" or "unset" line, as Slurm does for a TaskProlog. Any other line is a message,
 * which only the step's first task prints.
 */
static void apply_line(spank_t spank, char *text)
{
    char *rest;

    if ((rest = after_prefix(text, "export ")) && strchr(rest, '=')) {
        const char *name = strsep(&rest, "=");

        spank_setenv(spank, name, rest, true);
    } else if ((rest = after_prefix(text, "unset "))) {
        spank_unsetenv(spank, rest);
    } else if (is_first_task(spank)) {
        dprintf(STDERR_FILENO, "%s\n", text);
    }
}

int slurm_spank_task_init(spank_t spank, int count, char **arguments)
{
    char cgroup[PATH_MAX], **environment;
    struct command_line line;

    (void)count, (void)arguments;
    if (*refusal.text && is_first_task(spank))
        dprintf(STDERR_FILENO, "fairverbs: ignoring %s\n", refusal.text);
    begin_line(&line, spank, "env", "--tenant");
    add_word(&line, "--format=slurm");
    /* Without a binding, only the environment can carry the terms. */
    if (!job_cgroup_find(getpid(), cgroup))
        add_terms(&line, false);
    spank_setenv(spank, FOLDER_VARIABLE, site.folder, true);
    if (spank_get_item(spank, S_JOB_ENV, &environment) == ESPANK_SUCCESS)
        run(spank, &line, environment, apply_line);
    return 0;
}

/* A job that has run no step on this node has no binding, so a failure here is no error. */
int slurm_spank_job_epilog(spank_t spank, int count, char **arguments)
{
    struct command_line line;

    read_site(count, arguments);
    begin_line(&line, spank, "tenant", "unbind");
    run_as_root(spank, &line, log_for_debugging);
    return 0;
}
