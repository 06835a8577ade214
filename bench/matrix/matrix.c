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

static int measure_all(struct matrix *matrix)
{
    const struct case_list *victims = &matrix->chosen[SIDE_VICTIM],
                           *attackers = &matrix->chosen[SIDE_ATTACKER];
    struct measurement first;
    int error = 0;

    for (size_t i = 0; !error && i < victims->count; i++) {
        log_line("measuring %s alone", victims->cases[i]->name);
        error = measure_victim(matrix, victims->cases[i]);
    }
    matrix->start_ns = clock_now_ns();
    for (size_t i = 0; !error && i < attackers->count; i++) {
        show_progress(matrix, attackers->cases[i]->name);
        error = measure_attacker(matrix, attackers->cases[i]);
        matrix->pairs_done += victims->count;
    }
    if (error || !journal_get(&matrix->journal,
                              (struct journal_key){PHASE_ATTACKED, victims->cases[0]->name,
                                                   attackers->cases[0]->name},
                              &first))
        return error;
    return measure_timeline(matrix, victims->cases[0], attackers->cases[0]);
}

int matrix_run(struct matrix *matrix, struct report *report)
{
    matrix->pair_count = matrix->chosen[SIDE_VICTIM].count * matrix->chosen[SIDE_ATTACKER].count;
    interrupt_catch();

    int error = deployment_open(&matrix->deployment);
    if (!error && matrix->pair_count >= MIN_JOURNALED_PAIRS)
        open_journal(matrix);
    if (!error && !(error = measure_all(matrix)))
        verdicts_report(matrix, report);
    error = deployment_close(&matrix->deployment, error);
    journal_close(&matrix->journal, !error);
    interrupt_release();
    return error;
}
