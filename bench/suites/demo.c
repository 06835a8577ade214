#include "bench/suites/demo.h"

#include "bench/suites/experiments.h"
#include "tools/common/interrupt.h"

static const struct {
    const char *progress;
    struct scenario scenario;
} steps[DEMO_STEPS] = {
    [DEMO_LATENCY_OFF] = {"a latency tenant and a bulk tenant, with isolation off",
                          {experiment_latency_beside_load, .port = {SLOW_PORT(ISOLATION_OFF)},
                           .load = {BULK("write")}, .probe = {MODELLED_SLOW_LATENCY("send")}}},
    [DEMO_LATENCY_ON] = {"the same two, with isolation on",
                         {experiment_latency_beside_load, .port = {SLOW_PORT(ISOLATION_ENGINE)},
                          .load = {BULK("write")}, .probe = {MODELLED_LATENCY("send")}}},
    [DEMO_QPS_OFF] = {"a tenant with one queue pair and one with many, with isolation off",
                      {experiment_share, .port = {SLOW_PORT(ISOLATION_OFF)},
                       .load = {BULK("write")}, .rival = {BULK("write"), .qps = DEMO_MANY_QPS}}},
    [DEMO_QPS_ON] = {"the same two, with isolation on",
                     {experiment_share, .port = {SLOW_PORT(ISOLATION_ENGINE)},
                      .load = {BULK("write")}, .rival = {BULK("write"), .qps = DEMO_MANY_QPS}}},
};

int demo_run(struct results results[DEMO_STEPS])
{
    int error = 0;

    for (enum demo_step step = 0; !error && step < DEMO_STEPS; step++)
        error = scenario_require(&steps[step].scenario);

    interrupt_catch();
    for (enum demo_step step = 0; !error && step < DEMO_STEPS; step++) {
        log_line("[%d/%d] measuring %s", step + 1, DEMO_STEPS, steps[step].progress);
        error = scenario_run(&steps[step].scenario, &results[step]);
    }
    interrupt_release();
    return error;
}
