/*
 * bench-decisions TENANTS ACCOUNTS
 *
 * Prints the nanoseconds that the engine takes to choose, start and charge one turn while that many
 * tenants have work. The turns are empty, so only the scheduler is timed.
 */
#include <stdio.h>
#include <stdlib.h>

#include "host/nic/nic.h"

#define TURNS 2000000

struct idler {
    struct port_tenant tenant;
    struct job job;
};

static enum job_outcome do_nothing(struct job *job)
{
    (void)job;
    return JOB_HAS_MORE;
}

int main(int argc, char **argv)
{
    static const struct peer_list anyone;
    static struct port_account accounts[1000];
    static struct idler idlers[1000];
    size_t tenant_count = argc == 3 ? strtoul(argv[1], NULL, 10) : 0,
           account_count = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    struct reason reason = {"give the numbers of tenants and of accounts, each up to 1000"};
    struct nic *nic =
        tenant_count - 1 < ARRAY_SIZE(idlers) && account_count - 1 < ARRAY_SIZE(accounts)
            ? nic_create(&(struct device_description){.isolation = ISOLATION_ENGINE}, 1, &anyone,
                         &reason)
            : NULL;

    if (!nic) {
        log_line("%s", reason.text);
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < account_count; i++)
        port_account_init(&accounts[i], nic->ports);
    for (size_t i = 0; i < tenant_count; i++) {
        port_tenant_init(&idlers[i].tenant, nic->ports, &accounts[i % account_count], "idler");
        job_init(&idlers[i].job, &idlers[i].tenant, do_nothing);
        job_wake(&idlers[i].job);
    }

    uint64_t start_ns = nic->engine->now_ns = clock_now_ns();
    for (int i = 0; i < TURNS; i++)
        nic_step(nic);
    printf("%.1f\n", (double)(nic->engine->now_ns - start_ns) / TURNS);
    return EXIT_SUCCESS;
}
