/* The other program of a coupled job. With an argument it does not split the world. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  if (argc == 1) {
    int rank, ranks = 1;
    MPI_Comm own;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 7, rank, &own);
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, own);
    printf("the partner has %d ranks\n", ranks);
  }
  return MPI_Finalize();
}
