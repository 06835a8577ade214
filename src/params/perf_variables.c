#include "params/perf_variables.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "abi/limits.h"
#include "base/units.h"

struct perf_variable {
    const char *name;
    uint64_t *setting;
    uint64_t factor;        /* Converts the variable's unit to the setting's. */
    uint64_t lowest, step;  /* In the variable's unit. */
    uint64_t highest_value; /* In the setting's unit. */
    const char *meaning;
};

static int read_variable(const struct perf_variable *variable, struct reason *reason)
{
    const char *text = getenv(variable->name);
    uint64_t highest = variable->highest_value / variable->factor;
    uint64_t number;

    if (!text || !*text)
        return 0;
    if (units_parse_count(text, variable->lowest, highest, &number) || number % variable->step)
        return reason_set(reason, -EINVAL,
                          "%s is '%.100s': give %s, as a whole number from %" PRIu64 " to %" PRIu64,
                          variable->name, text, variable->meaning, variable->lowest, highest);
    *variable->setting = number * variable->factor;
    return 0;
}

/*
 * PERF_IS_SERVER, PERF_GIDX, PERF_REMOTE_IP, PERF_READ_PORT and PERF_IB_PORT are ignored. They
 * configure PeRF's own QPs and sockets, and the gate needs no such configuration.
 */
int perf_variables_read(struct perf_variables *values, struct reason *reason)
{
    const struct perf_variable variables[] = {
        {"PERF_ENABLE", &values->enable, 1, 0, 1, INT32_MAX, "0 for off or 1 for on"},
        {"PERF_CHUNK_SIZE", &values->tenant.chunk_bytes, 1, CHUNK_MULTIPLE, CHUNK_MULTIPLE,
         LIMIT_CHUNK_BYTES, "a multiple of 4096 bytes"},
        {"PERF_DUMMY_FACTOR", &values->tenant.bytes_per_wait, 1, 1, 1, LIMIT_CHUNK_BYTES,
         "the bytes for each WAIT"},
        {"TB_TARGET_RATE", &values->tenant.max_rate_bps, 8, 0, 1, UNITS_HIGHEST_RATE_BPS,
         "bytes a second, or 0 for no limit"},
        {"PERF_NIC_LINK_BW", &values->nic_rate_bps, 1000000, 1, 1, UNITS_HIGHEST_RATE_BPS,
         "Mbit/s"},
        {"PERF_NIC_MSG_RATE", &values->nic_qp_messages_per_s, 1000, 1, 1, LIMIT_QP_MESSAGES_PER_S,
         "thousands of messages a second"},
        {"PERF_NIC_QPS_CAPA", &values->nic_qps, 1, 1, 1, LIMIT_QPS, "a count of QPs"},
    };
    int error = 0;

    *values = (struct perf_variables){0};
    for (size_t i = 0; !error && i < ARRAY_SIZE(variables); i++)
        error = read_variable(&variables[i], reason);
    return error;
}
