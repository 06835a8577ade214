/*
 * mpi-allreduce SECONDS
 * Under mpirun: sums two integers over all ranks again and again, checks every sum, and prints the
 * mean time of an allreduce in microseconds. The first few rounds connect the ranks, and are not
 * timed.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define WARM_UP_ROUNDS 10

/* Returns whether any rank wants to stop, so that all ranks make the same number of rounds. */
static bool reduce(int round, int ranks, bool wants_to_stop)
{
    int own[] = {round, wants_to_stop}, sums[2];

    MPI_Allreduce(own, sums, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (sums[0] != round * ranks) {
        fprintf(stderr, "mpi-allreduce: the sum of round %d is wrong\n", round);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return sums[1];
}

int main(int argc, char **argv)
{
    int rank, ranks, rounds = 1;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc != 2) {
        fprintf(stderr, "usage: mpirun mpi-allreduce SECONDS\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    for (int round = 0; round < WARM_UP_ROUNDS; round++)
        reduce(round, ranks, false);

    double start_s = MPI_Wtime(), end_s = start_s + strtod(argv[1], NULL);
    while (!reduce(rounds, ranks, MPI_Wtime() > end_s))
        rounds++;
    if (rank == 0)
        printf("allreduce: %.3f us\n", (MPI_Wtime() - start_s) * 1e6 / rounds);
    MPI_Finalize();
    return 0;
}
