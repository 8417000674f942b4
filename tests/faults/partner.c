/* The other program of a coupled job. Its arguments are its steps. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  for (int step = 1; step < argc; step++) {
    if (strcmp(argv[step], "split") == 0) {
      int rank, ranks = 1;
      MPI_Comm own;
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
      MPI_Comm_split(MPI_COMM_WORLD, 7, rank, &own);
      MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, own);
      printf("the partner has %d ranks\n", ranks);
    } else {
      sleep(100);
    }
  }
  return MPI_Finalize();
}
