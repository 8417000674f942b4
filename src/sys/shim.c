#include "shim.h"

#include <stdio.h>

void *const RANKWISE_IN_PLACE = MPI_IN_PLACE;
const MPI_Datatype RANKWISE_BYTE = MPI_BYTE;
const int RANKWISE_TAG_UB = MPI_TAG_UB;

#if !defined(OPEN_MPI)
/* Some libraries raise a request's error on MPI_COMM_WORLD, not on its own communicator. So the
 * world's fatal handler makes way for one that is just as fatal, except inside rankwise_test. */
static _Thread_local int testing;

static void fatal_unless_testing(MPI_Comm *comm, int *code, ...) {
  char text[MPI_MAX_ERROR_STRING];
  int length;
  if (testing) return;
  MPI_Error_string(*code, text, &length);
  fprintf(stderr, "Fatal MPI error: %s\n", text);
  MPI_Abort(*comm, 1);
}

int rankwise_let_tests_fail(void) {
  MPI_Errhandler handler;
  int code = MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
  if (code) return code;
  if (handler == MPI_ERRORS_ARE_FATAL) {
    if ((code = MPI_Comm_create_errhandler(fatal_unless_testing, &handler))) return code;
    if ((code = MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler))) return code;
  }
  return MPI_Errhandler_free(&handler);
}

int rankwise_test(MPI_Request *request, int *done, MPI_Status *status) {
  testing = 1;
  int code = MPI_Test(request, done, status);
  testing = 0;
  return code;
}
#else
int rankwise_let_tests_fail(void) { return MPI_SUCCESS; }

int rankwise_test(MPI_Request *request, int *done, MPI_Status *status) {
  return MPI_Test(request, done, status);
}
#endif
