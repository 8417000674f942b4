/* The baselines: what a C program would call, on `n` doubles a rank or a part. */
#include "glue.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static int rank, size, n;
static double *in, *out;

static void barrier(void) { MPI_Barrier(WORLD); }
static void bcast(void) { MPI_Bcast(in, n, MPI_DOUBLE, 0, WORLD); }
static void allreduce(void) { MPI_Allreduce(in, out, n, MPI_DOUBLE, MPI_SUM, WORLD); }
static void reduce(void) { MPI_Reduce(in, out, n, MPI_DOUBLE, MPI_SUM, 0, WORLD); }
static void scan(void) { doubling_scan(in, out, n, MPI_DOUBLE, MPI_SUM, WORLD); }
static void exscan(void) { doubling_exscan(in, out, n, MPI_DOUBLE, MPI_SUM, WORLD); }
static void reduce_scatter(void) { MPI_Reduce_scatter_block(in, out, n, MPI_DOUBLE, MPI_SUM, WORLD); }
static void gather(void) { MPI_Gather(in, n, MPI_DOUBLE, out, n, MPI_DOUBLE, 0, WORLD); }
static void scatter(void) { MPI_Scatter(in, n, MPI_DOUBLE, out, n, MPI_DOUBLE, 0, WORLD); }
static void allgather(void) { MPI_Allgather(in, n, MPI_DOUBLE, out, n, MPI_DOUBLE, WORLD); }
static void alltoall(void) { MPI_Alltoall(in, n, MPI_DOUBLE, out, n, MPI_DOUBLE, WORLD); }

static void split(void) {
  MPI_Comm part;
  MPI_Comm_split(WORLD, rank % 2, 0, &part);
  MPI_Comm_free(&part);
}

static void sendrecv(void) {
  MPI_Sendrecv(in, n, MPI_DOUBLE, (rank + 1) % size, 0, out, n, MPI_DOUBLE, (rank + size - 1) % size, 0, WORLD,
               MPI_STATUS_IGNORE);
}

/* Exchanges a part with each of up to four `peers`, which come in pairs of opposite ones. */
static void exchange(const int *peers, int count) {
  MPI_Request requests[8];
  for (int at = 0; at < count; at++)
    MPI_Irecv(out + at * n, n, MPI_DOUBLE, peers[at], at ^ 1, WORLD, &requests[at]);
  for (int at = 0; at < count; at++)
    MPI_Isend(in + at * n, n, MPI_DOUBLE, peers[at], at, WORLD, &requests[count + at]);
  MPI_Waitall(2 * count, requests, MPI_STATUSES_IGNORE);
}

static void two_neighbours(void) { exchange((int[]){(rank + size - 1) % size, (rank + 1) % size}, 2); }

/* The grid is periodic, and as square as it can be. */
static void four_neighbours(void) {
  int columns = 1;
  for (int side = 1; side * side <= size; side++)
    if (size % side == 0) columns = side;
  int row = rank / columns * columns;
  exchange((int[]){(rank + size - columns) % size, (rank + columns) % size, row + (rank + columns - 1) % columns,
                   row + (rank + 1) % columns},
           4);
}

/* Ranks that do not know who sends to them exchange their counts first. */
static void counts_and_neighbours(void) {
  int *counts = calloc(2 * size, sizeof *counts);
  MPI_Alltoall(counts, 1, MPI_INT, counts + size, 1, MPI_INT, WORLD);
  two_neighbours();
  free(counts);
}

static const struct {
  const char *name;
  void (*call)(void);
  /* Whether a buffer may need a part for each rank. The others have at most four. */
  bool is_wide;
} baselines[] = {
    {"MPI_Barrier", barrier, false},
    {"MPI_Bcast", bcast, false},
    {"MPI_Allreduce", allreduce, false},
    {"MPI_Reduce", reduce, false},
    {"MPI_Scan", scan, false},
    {"MPI_Exscan", exscan, false},
    {"MPI_Reduce_scatter_block", reduce_scatter, true},
    {"MPI_Gather", gather, true},
    {"MPI_Scatter", scatter, true},
    {"MPI_Allgather", allgather, true},
    {"MPI_Alltoall", alltoall, true},
    {"MPI_Comm_split", split, false},
    {"MPI_Sendrecv", sendrecv, false},
    {"2 MPI_Isend", two_neighbours, false},
    {"4 MPI_Isend", four_neighbours, false},
    {"MPI_Alltoall, 2 MPI_Isend", counts_and_neighbours, false},
};

/* The seconds from a common start until the last rank is done. */
double time_plain(const char *name, int doubles) {
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  n = doubles;
  for (size_t at = 0; at < sizeof baselines / sizeof *baselines; at++) {
    if (strcmp(name, baselines[at].name) != 0) continue;
    /* Long buffers take memory only where the call touches them. */
    size_t len = (size_t)n * (baselines[at].is_wide ? size : 4) + 1;
    in = calloc(len, sizeof *in);
    out = calloc(len, sizeof *out);
    double start = simulator_meet();
    baselines[at].call();
    double seconds = simulator_meet() - start;
    free(in);
    free(out);
    return seconds;
  }
  fprintf(stderr, "plain.c has no baseline '%s'\n", name);
  abort();
}
