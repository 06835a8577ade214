#include "bench/matrix/matrix.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "bench/matrix/load_process.h"
#include "tools/common/interrupt.h"

/* A run of fewer pairs is quick to repeat, so its journal gets no file. */
#define MIN_JOURNALED_PAIRS 20

/* The file is chosen by all that a measurement depends on: the loads' commands and the timing. */
static void open_journal(struct matrix *matrix)
{
    char *settings = NULL;
    size_t size;
    FILE *stream = open_memstream(&settings, &size);

    if (!stream)
        return;
    fprintf(stream, "%s %" PRIu64 " %" PRIu64 " %s ", FAIRVERBS_VERSION, matrix->repeats,
            matrix->sample_ns, deployment_describe_isolation(&matrix->deployment).text);
    for (enum matrix_side side = 0; side < SIDE_COUNT; side++) {
        for (size_t i = 0; i < matrix->chosen[side].count; i++) {
            struct command_line command = {0};

            load_process_command(&matrix->deployment, side, matrix->chosen[side].cases[i],
                                 END_CLIENT, "", &command);
            command_print_quoted(stream, command.words);
        }
    }
    if (fclose(stream) == 0)
        journal_attach(&matrix->journal, settings, matrix->is_fresh);
    free(settings);
}

static void show_progress(const struct matrix *matrix, const char *name)
{
    uint64_t left_s = (clock_now_ns() - matrix->start_ns) / max_u64(matrix->pairs_timed, 1) *
                      (matrix->pair_count - matrix->pairs_done) / SECOND;

    if (matrix->pairs_timed)
        log_line("[%zu/%zu] %s; about %" PRIu64 ":%02" PRIu64 " left", matrix->pairs_done,
                 matrix->pair_count, name, left_s / 60, left_s % 60);
    else
        log_line("[%zu/%zu] %s", matrix->pairs_done, matrix->pair_count, name);
}

static bool has_working_victim(const struct matrix *matrix)
{
    const struct case_list *victims = &matrix->chosen[SIDE_VICTIM];

    for (size_t i = 0; i < victims->count; i++) {
        struct journal_key alone = {PHASE_ALONE, victims->cases[i]->name, "", false};

        if (journal_get(&matrix->journal, alone, &(struct measurement){0}))
            return true;
    }
    return false;
}

static int measure_all(struct matrix *matrix)
{
    const struct case_list *victims = &matrix->chosen[SIDE_VICTIM],
                           *attackers = &matrix->chosen[SIDE_ATTACKER];
    int error = 0;

    for (size_t i = 0; !error && i < victims->count; i++) {
        log_line("measuring %s alone", victims->cases[i]->name);
        error = measure_victim(matrix, victims->cases[i]);
    }
    if (!error && !has_working_victim(matrix)) {
        log_line("no victim runs even alone, so there is nothing to measure");
        return -EINVAL;
    }
    if (!matrix->start_ns)
        matrix->start_ns = clock_now_ns();
    for (size_t i = 0; !error && i < attackers->count; i++) {
        show_progress(matrix, attackers->cases[i]->name);
        error = measure_attacker(matrix, attackers->cases[i]);
        matrix->pairs_done += victims->count;
    }
    return error;
}

/* The timeline shows the first pair, if that pair can be measured at all. */
static int measure_first_timeline(struct matrix *matrix)
{
    const struct test_case *victim = matrix->chosen[SIDE_VICTIM].cases[0],
                           *attacker = matrix->chosen[SIDE_ATTACKER].cases[0];
    struct journal_key pair = {PHASE_ATTACKED, victim->name, attacker->name, false};

    return journal_get(&matrix->journal, pair, &(struct measurement){0})
               ? measure_timeline(matrix, victim, attacker)
               : 0;
}

static enum control_kind choose_control(struct matrix *matrix)
{
    const struct deployment *tested = &matrix->deployment;

    if (tested->has_own_daemon && tested->own_port.isolation == ISOLATION_OFF)
        return CONTROL_SAME;
    return deployment_derive_control(tested, &matrix->control) ? CONTROL_SEPARATE : CONTROL_NONE;
}

static int measure_tested(struct matrix *matrix)
{
    size_t pairs = matrix->chosen[SIDE_VICTIM].count * matrix->chosen[SIDE_ATTACKER].count;

    for (size_t i = 0; i < matrix->chosen[SIDE_ATTACKER].count; i++)
        matrix->deployment.own_port.has_other_device |=
            matrix->chosen[SIDE_ATTACKER].cases[i]->place == PLACE_OTHER_DEVICE;

    int error = deployment_open(&matrix->deployment);
    matrix->control_kind = choose_control(matrix);
    matrix->pair_count = matrix->control_kind == CONTROL_SEPARATE ? 2 * pairs : pairs;
    if (!error && !matrix->resume_path && pairs >= MIN_JOURNALED_PAIRS)
        open_journal(matrix);
    if (!error && !(error = measure_all(matrix)))
        error = measure_first_timeline(matrix);
    return deployment_close(&matrix->deployment, error);
}

static int measure_control(struct matrix *matrix)
{
    log_line("measuring the control: the same pairs with isolation off");
    matrix->is_measuring_control = true;

    int error = deployment_open(&matrix->control);
    return deployment_close(&matrix->control, error ? error : measure_all(matrix));
}

int matrix_run(struct matrix *matrix, struct report *report)
{
    if (matrix->resume_path && journal_resume(&matrix->journal, matrix->resume_path)) {
        journal_close(&matrix->journal, false);
        return -EINVAL;
    }
    interrupt_catch();

    int error = measure_tested(matrix);
    if (!error && matrix->control_kind == CONTROL_SEPARATE)
        error = measure_control(matrix);
    if (!error)
        verdicts_report(matrix, report);
    journal_close(&matrix->journal, !error);
    interrupt_release();
    return error;
}
