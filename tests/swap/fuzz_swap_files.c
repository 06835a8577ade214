/*
 * A libFuzzer target for RemoteSwap's two files. A high byte stands for a keyword. Whatever is
 * accepted must be safe to use.
 */
#include "../fuzz_input.h"
#include "../services/require.h"
#include "services/swap/config/tuning.h"

static const char *const words[] = {
    "ProcInfo\nAppsNum\n2\nProcName\na b\n",
    "\nAppsNum\n",
    "\nMaxNameLength\n",
    "\nProcName\n",
    "\nProcThreadsNum\n",
    "\nProcCoresAllocation\n",
    "\nProcCgroups\n",
    " /sys/fs/cgroup",
    "/..",
    "\nProcWeights\n",
    "\nProcLatencyCritical\n",
    "SchedulerInfo\n",
    "\nSchedulerCores\n",
    "\nSchedulerThreshold\n",
    "\nSchedulerPolicyBoundary\n",
    "\nSchedulerCheckDuration\n",
    "\nSchedulerPollTimes\n",
    " 1",
    " 0",
};

static size_t expand(const uint8_t *bytes, size_t size, char *text)
{
    char *end = text;

    for (size_t i = 0; i < min_u64(size, KIB); i++) {
        if (bytes[i] >= 0xc0)
            end = stpcpy(end, words[bytes[i] % ARRAY_SIZE(words)]);
        else
            *end++ = (char)bytes[i];
    }
    *end = '\0';
    return end - text;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static char text[64 * KIB];
    struct app_table app_table;
    struct tuning tuning;
    struct reason reason;

    if (app_table_parse(text, expand(bytes, size, text), "f", &app_table, &reason) == 0)
        REQUIRE(app_table_is_valid(&app_table));
    if (tuning_parse(text, expand(bytes, size, text), "f", &tuning, &reason) == 0)
        REQUIRE(tuning_is_valid(&tuning));
    else
        REQUIRE(strncmp(reason.text, "f:", 2) == 0 && reason.text[2] != '0');
    return 0;
}
