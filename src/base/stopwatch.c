#include "base/stopwatch.h"

void stopwatch_stop(struct stopwatch *watch, struct latencies *latencies, uint64_t now_ns)
{
    uint64_t time_ns = now_ns - watch->start_ns;

    stopwatch_cancel(watch);
    latencies_record(latencies, time_ns);
}
