/*
 * mpi-ring SIZE...
 * Under mpirun: for each size, every rank passes four checked messages at once to the next, and
 * then all add up a vector of about that size. Each buffer is freed after one use, so later ones
 * come to lie where registered ones were.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define IN_FLIGHT 4
#define MOST_BYTES (16 << 20)

static int rank, ranks;

static _Noreturn void give_up(const char *what, int size)
{
    fprintf(stderr, "rank %d: %s, at a size of %d\n", rank, what, size);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static void *allocate(int size_bytes)
{
    void *memory = calloc(1, size_bytes);

    if (!memory)
        give_up("out of memory", size_bytes);
    return memory;
}

/* A multiplicative hash, so that a block which lands at the wrong offset is seen. */
static uint8_t byte_at(int sender, int size, int serial, int offset)
{
    uint64_t place = ((uint64_t)(sender * IN_FLIGHT + serial) << 32) + size + offset;

    return place * UINT64_C(0x9e3779b97f4a7c15) >> 56;
}

static void pass_around(int size)
{
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    uint8_t *outboxes[IN_FLIGHT], *inboxes[IN_FLIGHT];
    MPI_Request requests[2 * IN_FLIGHT];
    MPI_Status statuses[2 * IN_FLIGHT];

    for (int serial = 0; serial < IN_FLIGHT; serial++) {
        outboxes[serial] = allocate(size);
        inboxes[serial] = allocate(size);
        for (int i = 0; i < size; i++)
            outboxes[serial][i] = byte_at(rank, size, serial, i);
        MPI_Isend(outboxes[serial], size, MPI_BYTE, next, 0, MPI_COMM_WORLD, &requests[serial]);
        MPI_Irecv(inboxes[serial], size, MPI_BYTE, previous, 0, MPI_COMM_WORLD,
                  &requests[IN_FLIGHT + serial]);
    }
    MPI_Waitall(2 * IN_FLIGHT, requests, statuses);
    for (int serial = 0; serial < IN_FLIGHT; serial++) {
        for (int i = 0; i < size; i++) {
            if (inboxes[serial][i] != byte_at(previous, size, serial, i))
                give_up("a message is wrong", size);
        }
        free(outboxes[serial]);
        free(inboxes[serial]);
    }
}

static void add_up(int count)
{
    int *terms = allocate(count * sizeof(int)), *sums = allocate(count * sizeof(int));

    for (int i = 0; i < count; i++)
        terms[i] = i * (rank + 1);
    MPI_Allreduce(terms, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++) {
        if (sums[i] != i * (ranks * (ranks + 1) / 2))
            give_up("a sum is wrong", count);
    }
    free(terms);
    free(sums);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int i = 1; i < argc; i++) {
        char *end;
        long size = strtol(argv[i], &end, 10);

        if (*end || size < 1 || size > MOST_BYTES)
            give_up("give sizes from 1 byte to 16 MiB", (int)size);
        pass_around((int)size);
        add_up((int)(size / sizeof(int)) + 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("all data is right at %d ranks\n", ranks);
    MPI_Finalize();
    return 0;
}
