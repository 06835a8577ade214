/*
 * mpi-pingpong SIZE ROUNDS
 * Under mpirun with two ranks: passes a message of SIZE bytes there and back, and prints the mean
 * time of one way in microseconds. A tenth as many rounds come first and are not timed. Every
 * round's number is checked at both ends of the message, and the last round's every byte.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct player {
    int rank;
    int size_bytes;
    uint8_t *outbox, *inbox;
};

static _Noreturn void give_up(const char *reason)
{
    fprintf(stderr, "mpi-pingpong: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static int parse_count(const char *text)
{
    char *end;
    long count = strtol(text, &end, 10);

    if (*end || count < 1 || count > 1 << 30)
        give_up("SIZE and ROUNDS are whole numbers from 1 to 2^30");
    return (int)count;
}

/* Both ranks send the same bytes, so each knows what it must receive. */
static void play(const struct player *player, int round)
{
    int last = player->size_bytes - 1, peer = 1 - player->rank;

    player->outbox[0] = player->outbox[last] = (uint8_t)round;
    if (player->rank == 0)
        MPI_Send(player->outbox, player->size_bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
    MPI_Recv(player->inbox, player->size_bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    if (player->inbox[0] != (uint8_t)round || player->inbox[last] != (uint8_t)round)
        give_up("a message is from another round");
    if (player->rank == 1)
        MPI_Send(player->outbox, player->size_bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    struct player player;
    int ranks;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &player.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc != 3 || ranks != 2)
        give_up("usage: mpirun -n 2 mpi-pingpong SIZE ROUNDS");

    int rounds = parse_count(argv[2]);
    player.size_bytes = parse_count(argv[1]);
    player.outbox = malloc(player.size_bytes);
    player.inbox = calloc(1, player.size_bytes);
    if (!player.outbox || !player.inbox)
        give_up("out of memory");
    for (int i = 0; i < player.size_bytes; i++)
        player.outbox[i] = 1 + i % 251;

    for (int round = -(rounds / 10); round < 0; round++)
        play(&player, round);

    double start_s = MPI_Wtime();
    for (int round = 0; round < rounds; round++)
        play(&player, round);

    double one_way_us = (MPI_Wtime() - start_s) * 1e6 / rounds / 2;
    if (memcmp(player.inbox, player.outbox, player.size_bytes) != 0)
        give_up("the last message is wrong");
    if (player.rank == 0)
        printf("one way: %.3f us\n", one_way_us);
    MPI_Finalize();
    free(player.outbox);
    free(player.inbox);
    return 0;
}
