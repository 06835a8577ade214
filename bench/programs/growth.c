/*
 * bench-growth KIND COUNT DAEMON_PID, under `fairverbs run`
 *
 * Creates that many objects, and destroys them. Prints two means for one object: the microseconds
 * to create and destroy it, and the resident bytes that it adds to this process and the daemon.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "bench/programs/loopback_tenant.h"

#define DEPTH 16
#define REGION_BYTES 256

static struct loopback_tenant first;

static void *make_context(void)
{
    struct loopback_tenant *tenant = require(malloc(sizeof(*tenant)), "malloc");

    *tenant = loopback_tenant_open(0, DEPTH);
    return tenant;
}

static int destroy_context(void *tenant)
{
    loopback_tenant_close(tenant);
    free(tenant);
    return 0;
}

static void *make_qp(void)
{
    return loopback_tenant_connect(&first, DEPTH);
}

static int destroy_qp(void *qp)
{
    return ibv_destroy_qp(qp);
}

static void *make_region(void)
{
    return ibv_reg_mr(first.pd, require(malloc(REGION_BYTES), "malloc"), REGION_BYTES,
                      LOOPBACK_ACCESS);
}

/*
 * The kernel never merges shared anonymous mappings, so each region adds a line to /proc/self/maps.
 */
static void *make_mapped_region(void)
{
    void *page =
        mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    return page == MAP_FAILED ? NULL : ibv_reg_mr(first.pd, page, REGION_BYTES, LOOPBACK_ACCESS);
}

static int destroy_region(void *mr)
{
    return ibv_dereg_mr(mr);
}

static const struct object_kind {
    const char *name;
    void *(*make)(void);
    int (*destroy)(void *object);
} kinds[] = {
    {"contexts", make_context, destroy_context},
    {"QPs", make_qp, destroy_qp},
    {"regions", make_region, destroy_region},
    {"mappings", make_mapped_region, destroy_region},
};

static double resident_bytes(const char *pid)
{
    char text[128];

    snprintf(text, sizeof(text), "/proc/%s/statm", pid);

    FILE *file = require(fopen(text, "re"), text);
    require(fgets(text, sizeof(text), file), "statm");
    fclose(file);
    return strtod(text + strcspn(text, " "), NULL) * getpagesize();
}

static void measure(const struct object_kind *kind, uint32_t count, const char *daemon)
{
    void **objects = require(calloc(count, sizeof(*objects)), "calloc");
    double before = resident_bytes("self") + resident_bytes(daemon);
    uint64_t start_ns = clock_now_ns();

    for (uint32_t i = 0; i < count; i++)
        objects[i] = require(kind->make(), kind->name);

    double growth = resident_bytes("self") + resident_bytes(daemon) - before;
    for (uint32_t i = 0; i < count; i++) {
        if (kind->destroy(objects[i]))
            errx(EXIT_FAILURE, "one of the %s cannot be destroyed", kind->name);
    }
    printf("%f %f\n", (double)(clock_now_ns() - start_ns) / MICROSECOND / count, growth / count);
    free(objects);
}

int main(int argc, char **argv)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    for (size_t i = 0; argc == 4 && i < ARRAY_SIZE(kinds); i++) {
        if (strcmp(argv[1], kinds[i].name) == 0) {
            first = loopback_tenant_open(0, DEPTH);
            measure(&kinds[i], strtoul(argv[2], NULL, 10), argv[3]);
            return EXIT_SUCCESS;
        }
    }
    errx(EXIT_FAILURE, "usage: bench-growth contexts|QPs|regions|mappings COUNT DAEMON_PID");
}
