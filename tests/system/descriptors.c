/*
 * system-descriptors [PID]
 *
 * Makes each verbs and rdma_cm call with RLIMIT_NOFILE so low that no descriptor is free, and
 * raises the limit by one until the call succeeds. The limit is that of process PID, by default
 * this process. For each failure it prints the call and the name of the errno.
 */
#include <errno.h>
#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define REGION_BYTES (1 << 20)
#define MOST_ROOM 64

#define UNTIL_DONE(name, succeeds)                                          \
    for (rlim_t room = 0; leave_room(room), errno = 0, !(succeeds); room++) \
    report(name, room)

static pid_t limited;

static void leave_room(rlim_t room)
{
    struct rlimit files;
    struct stat status;
    char path[64];
    int lowest_free = -1;

    do
        snprintf(path, sizeof(path), "/proc/%d/fd/%d", limited, ++lowest_free);
    while (lstat(path, &status) == 0);
    prlimit(limited, RLIMIT_NOFILE, NULL, &files);
    files.rlim_cur = lowest_free + room;
    prlimit(limited, RLIMIT_NOFILE, &files, NULL);
}

static void report(const char *name, rlim_t room)
{
    printf("%s %s\n", name, strerrorname_np(errno));
    fflush(stdout);
    if (room == MOST_ROOM)
        _exit(EXIT_FAILURE);
}

static struct ibv_device *first_device(void)
{
    struct ibv_device **list = ibv_get_device_list(NULL);

    if (list && !list[0])
        errno = ENODEV;
    return list ? list[0] : NULL;
}

static void call_verbs(void)
{
    struct ibv_device *device;
    struct ibv_context *context;
    struct ibv_comp_channel *channel;
    struct ibv_pd *pd;
    struct ibv_cq *cq;
    char *buffer = calloc(1, REGION_BYTES);

    UNTIL_DONE("ibv_get_device_list", device = first_device());
    UNTIL_DONE("ibv_open_device", context = ibv_open_device(device));
    UNTIL_DONE("ibv_alloc_pd", pd = ibv_alloc_pd(context));
    UNTIL_DONE("ibv_reg_mr", ibv_reg_mr(pd, buffer, REGION_BYTES, IBV_ACCESS_LOCAL_WRITE));
    UNTIL_DONE("ibv_create_comp_channel", channel = ibv_create_comp_channel(context));
    UNTIL_DONE("ibv_create_cq", cq = ibv_create_cq(context, 1 << 15, NULL, channel, 0));
    UNTIL_DONE("ibv_resize_cq", !(errno = ibv_resize_cq(cq, 1 << 17)));

    struct ibv_srq_init_attr srq = {.attr = {16384, 4, 0}};
    struct ibv_qp_init_attr qp = {
        .send_cq = cq, .recv_cq = cq, .cap = {16384, 16384, 4, 4, 0}, .qp_type = IBV_QPT_RC};
    UNTIL_DONE("ibv_create_srq", ibv_create_srq(pd, &srq));
    UNTIL_DONE("ibv_create_qp", ibv_create_qp(pd, &qp));
}

static void call_rdma_cm(void)
{
    struct sockaddr_in here = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct rdma_event_channel *channel;
    struct rdma_cm_event *event;
    struct rdma_cm_id *listener, *id;

    /* librdmacm reports ENODEV for any failure to list the devices, so it lists them first. */
    leave_room(MOST_ROOM);
    rdma_get_devices(NULL);
    UNTIL_DONE("rdma_create_event_channel", channel = rdma_create_event_channel());
    UNTIL_DONE("rdma_create_id", !rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP));
    UNTIL_DONE("rdma_create_id", !rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
    UNTIL_DONE("rdma_bind_addr", !rdma_bind_addr(listener, (struct sockaddr *)&here));
    UNTIL_DONE("rdma_listen", !rdma_listen(listener, 1));
    UNTIL_DONE("rdma_resolve_addr", !rdma_resolve_addr(id, NULL, (struct sockaddr *)&here, 1000));
    UNTIL_DONE("rdma_get_cm_event", !rdma_get_cm_event(channel, &event));
}

int main(int argc, char **argv)
{
    limited = argc > 1 ? (pid_t)strtol(argv[1], NULL, 10) : getpid();
    call_verbs();
    call_rdma_cm();
    leave_room(MOST_ROOM);
    _exit(EXIT_SUCCESS);
}
