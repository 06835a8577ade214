#include "services/swap/scheduler/tuner.h"

#include <stdlib.h>

#include "base/util.h"

/* The load must fall this far below the threshold before the scheduler stops. */
#define HYSTERESIS 0.8
#define PEAK_DECAY 0.8
#define PEAK_FRACTION 0.95
/* An automatic threshold ignores loads under this, or under half its ceiling if that is less. */
#define FLOOR_US 1000
#define FLOOR_MEGABYTES_PER_S 780

void tuner_set(struct tuner *tuner, const struct tuning *tuning)
{
    tuner->tuning = *tuning;
    tuner->threshold = abs(tuning->threshold);
    for (size_t i = 1; i < SWAP_THREADS; i++)
        tuner->boundaries[i] = tuning->boundaries[i];
    tuner->load_peak = tuner->backlog_peak = (struct peak){0};
    if (!tuning->threshold && !tuner->threads && !tuner->switches.is_off)
        tuner->threads = 1;
}

/* Updates the peak with `value`. Returns whether any value has reached `floor` yet. */
static bool follow(const struct tuner *tuner, struct peak *peak, double value, double floor,
                   uint64_t now_ns)
{
    if (value >= floor && value > peak->value)
        *peak = (struct peak){value, now_ns};
    else if (now_ns - peak->since_ns >= tuner->tuning.maintain_s * SECOND &&
             PEAK_DECAY * peak->value >= floor)
        *peak = (struct peak){PEAK_DECAY * peak->value, now_ns};
    return peak->value > 0;
}

static void adapt(struct tuner *tuner, double figure, double backlog, uint64_t now_ns)
{
    static const double fractions[SWAP_THREADS] = {0, 0.5, 0.7, 0.9};
    const struct tuning *tuning = &tuner->tuning;
    double ceiling = -(double)tuning->threshold;
    double floor = min_double(
        ceiling / 2, tuner->switches.measures_bandwidth ? FLOOR_MEGABYTES_PER_S : FLOOR_US);

    if (ceiling > 0 && follow(tuner, &tuner->load_peak, min_double(figure, ceiling), floor, now_ns))
        tuner->threshold = PEAK_FRACTION * tuner->load_peak.value;
    if (tuning->boundaries[0] < 0 &&
        follow(tuner, &tuner->backlog_peak, backlog, tuning->boundaries[1] / 2.0, now_ns)) {
        for (size_t i = 1; i < SWAP_THREADS; i++)
            tuner->boundaries[i] =
                min_double(fractions[i] * tuner->backlog_peak.value, tuning->boundaries[i]);
    }
}

void tuner_check(struct tuner *tuner, const struct swap_load *load, uint64_t now_ns)
{
    double figure = tuner->switches.measures_bandwidth ? load->megabytes_per_s : load->latency_us;
    uint32_t wanted = 1;

    if (tuner->switches.is_off)
        return;
    adapt(tuner, figure, load->backlog, now_ns);
    while (wanted < SWAP_THREADS && load->backlog >= tuner->boundaries[wanted])
        wanted++;
    if (!tuner->threads)
        tuner->threads = figure >= tuner->threshold;
    /* Latency may be low only because the scheduler runs, so the queues must be empty too. */
    else if (tuner->threads == 1 && figure < HYSTERESIS * tuner->threshold && load->backlog < 1)
        tuner->threads = 0;
    else if (tuner->switches.ramps_at_once)
        tuner->threads = wanted;
    else
        tuner->threads += (wanted > tuner->threads) - (wanted < tuner->threads);
}
