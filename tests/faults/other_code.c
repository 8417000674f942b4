/* What other code in a process does with MPI. Communicators are Fortran's handles. */
#include <mpi.h>
#include <stddef.h>

#ifdef MPI_ABI_VERSION
#define MPI_Comm_c2f MPI_Comm_toint
#endif

int start(void) { return MPI_Init(NULL, NULL); }

int finalize(void) { return MPI_Finalize(); }

int barrier(void) { return MPI_Barrier(MPI_COMM_WORLD); }

int world(void) { return MPI_Comm_c2f(MPI_COMM_WORLD); }

int self(void) { return MPI_Comm_c2f(MPI_COMM_SELF); }

int split(const int *colors) {
  int rank;
  MPI_Comm part;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, colors[rank], 0, &part);
  return MPI_Comm_c2f(part);
}
