/* Scans by recursive doubling, as in MPICH. SMPI's own send a message between all pairs of ranks, and
 * it has no other to choose. rankwise and the baseline both get these. */
#include "glue.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* rankwise's tags on a communicator are the lowest and the highest ones. */
#define TAG 20000

static int scan(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                bool is_inclusive) {
  int rank, size, element;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  MPI_Type_size(type, &element);
  size_t bytes = (size_t)count * element;
  char *total = malloc(bytes), *earlier = malloc(bytes);
  memcpy(total, from == MPI_IN_PLACE ? to : from, bytes);
  if (is_inclusive) memcpy(to, total, bytes);
  for (int by = 1; by < size; by *= 2) {
    int dest = rank + by < size ? rank + by : MPI_PROC_NULL;
    int source = rank >= by ? rank - by : MPI_PROC_NULL;
    MPI_Sendrecv(total, count, type, dest, TAG, earlier, count, type, source, TAG, comm, MPI_STATUS_IGNORE);
    if (source == MPI_PROC_NULL) continue;
    MPI_Reduce_local(earlier, total, count, type, op);
    if (is_inclusive || by > 1) MPI_Reduce_local(earlier, to, count, type, op);
    else memcpy(to, earlier, bytes);
  }
  free(total);
  free(earlier);
  return MPI_SUCCESS;
}

int doubling_scan(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  return scan(from, to, count, type, op, comm, true);
}

int doubling_exscan(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  return scan(from, to, count, type, op, comm, false);
}
