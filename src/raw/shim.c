#include "shim.h"

void *const RANKWISE_IN_PLACE = MPI_IN_PLACE;
const MPI_Datatype RANKWISE_BYTE = MPI_BYTE;
const int RANKWISE_TAG_UB = MPI_TAG_UB;
const int RANKWISE_HAS_PERSISTENT = MPI_VERSION >= 4;

int rankwise_allreduce_init(void *data, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                            MPI_Request *request) {
#if MPI_VERSION >= 4
  return MPI_Allreduce_init(MPI_IN_PLACE, data, count, type, op, comm, MPI_INFO_NULL, request);
#else
  (void)data, (void)count, (void)type, (void)op, (void)comm, (void)request;
  return MPI_ERR_OTHER;
#endif
}
