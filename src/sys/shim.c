#include "shim.h"

void *const RANKWISE_IN_PLACE = MPI_IN_PLACE;
const MPI_Datatype RANKWISE_BYTE = MPI_BYTE;
const int RANKWISE_TAG_UB = MPI_TAG_UB;
