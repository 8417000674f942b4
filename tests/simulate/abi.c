/* Shows SMPI to rankwise as a library with Open MPI's ABI, by answering its calls of dlsym.
 *
 * Handles are pointers in both, so most pass as they are. The functions here translate the rest: the
 * null handles, the numbers in src/sys/abi.rs, and the status. */
#include "glue.h"

#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define OPEN_IN_PLACE ((const void *)1)
enum { OPEN_ANY_SOURCE = -1, OPEN_TAG_UB = 0, OPEN_THREAD_FUNNELED = 1 };

typedef struct {
  int source, tag, error, is_cancelled;
  size_t bytes;
} OpenStatus;

/* SMPI's null handles are null pointers, which from dlsym would mean that a symbol is missing. */
static char null_object;
#define OPEN_NULL ((void *)&null_object)

static const void *input(const void *from) { return from == OPEN_IN_PLACE ? MPI_IN_PLACE : from; }
static int sender(int source) { return source == OPEN_ANY_SOURCE ? MPI_ANY_SOURCE : source; }

/* The start and the end. MPI is running already, but rankwise would take that for a sign of other MPI
 * code, and send its long messages in another way. */

static bool has_started;

static int init_thread(int *argc, char ***argv, int wanted, int *level) {
  (void)argc, (void)argv, (void)wanted;
  has_started = true;
  *level = OPEN_THREAD_FUNNELED;
  return MPI_SUCCESS;
}

static int initialized(int *flag) {
  *flag = has_started;
  return MPI_SUCCESS;
}

static int query_thread(int *level) {
  *level = OPEN_THREAD_FUNNELED;
  return MPI_SUCCESS;
}

/* SMPI says so only on rank 0. */
static int is_thread_main(int *flag) {
  *flag = true;
  return MPI_SUCCESS;
}

/* rankwise asks for a callback in case other code ends MPI, which none does here. */
static int create_keyval(void *copy, void *delete, int *key, void *state) {
  (void)copy, (void)delete;
  return MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, key, state);
}

/* SMPI's own ends with a signal, and loses the status. */
static int abort_job(MPI_Comm comm, int status) {
  (void)comm;
  simulate_aborts();
  _exit(status);
}

/* Communicators */

static int get_attr(MPI_Comm comm, int key, void *value, int *found) {
  return MPI_Comm_get_attr(comm, key == OPEN_TAG_UB ? MPI_TAG_UB : key, value, found);
}

static int split_type(MPI_Comm comm, int kind, int key, void *info, MPI_Comm *new) {
  (void)kind, (void)info;
  return MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, key, MPI_INFO_NULL, new);
}

/* Messages */

static void translate(const MPI_Status *status, OpenStatus *open) {
  int bytes;
  MPI_Get_count(status, MPI_BYTE, &bytes);
  *open = (OpenStatus){.source = status->MPI_SOURCE, .tag = status->MPI_TAG, .bytes = bytes};
}

static int get_count(const OpenStatus *status, MPI_Datatype type, int *count) {
  int element, code = MPI_Type_size(type, &element);
  *count = status->bytes / element;
  return code;
}

static int irecv(void *to, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Request *request) {
  return MPI_Irecv(to, count, type, sender(source), tag, comm, request);
}

static int iprobe(int source, int tag, MPI_Comm comm, int *found, OpenStatus *open) {
  MPI_Status status = {0};
  simulator_poll();
  int code = MPI_Iprobe(sender(source), tag, comm, found, &status);
  if (*found) {
    simulator_has_progressed();
    translate(&status, open);
  }
  return code;
}

static int test(MPI_Request *request, int *done, OpenStatus *open) {
  if (*request == OPEN_NULL) {
    *done = true;
    return MPI_SUCCESS;
  }
  MPI_Status status = {0};
  simulator_poll();
  int code = MPI_Test(request, done, &status);
  if (*done) {
    simulator_has_progressed();
    translate(&status, open);
    *request = OPEN_NULL;
  }
  return code;
}

/* Collectives. SMPI's nonblocking ones send straight to every rank, whichever algorithm is chosen, and
 * so would grow with the ranks as those of no real MPI do. Here they run the blocking one instead.
 * That cannot hang, since rankwise starts them only once it knows that all ranks will. */

#define LIST(...) __VA_ARGS__
#define COLLECTIVE(name, function, parameters, arguments)                              \
  static int name(LIST parameters, MPI_Comm comm) { return function(LIST arguments, comm); } \
  static int i##name(LIST parameters, MPI_Comm comm, MPI_Request *request) {           \
    *request = OPEN_NULL;                                                              \
    return function(LIST arguments, comm);                                             \
  }
#define REDUCED const void *from, void *to, int count, MPI_Datatype type, MPI_Op op
#define REDUCE input(from), to, count, type, op
#define MOVED const void *from, int sent, MPI_Datatype sent_type, void *to, int got, MPI_Datatype got_type
#define MOVE input(from), sent, sent_type, to, got, got_type

COLLECTIVE(bcast, MPI_Bcast, (void *data, int count, MPI_Datatype type, int root), (data, count, type, root))
COLLECTIVE(allreduce, MPI_Allreduce, (REDUCED), (REDUCE))
COLLECTIVE(reduce, MPI_Reduce, (REDUCED, int root), (REDUCE, root))
COLLECTIVE(scan, doubling_scan, (REDUCED), (REDUCE))
COLLECTIVE(exscan, doubling_exscan, (REDUCED), (REDUCE))
COLLECTIVE(reduce_scatter_block, MPI_Reduce_scatter_block, (REDUCED), (REDUCE))
COLLECTIVE(allgather, MPI_Allgather, (MOVED), (MOVE))
COLLECTIVE(gather, MPI_Gather, (MOVED, int root), (MOVE, root))
COLLECTIVE(scatter, MPI_Scatter, (MOVED, int root), (MOVE, root))
COLLECTIVE(alltoall, MPI_Alltoall, (MOVED), (MOVE))
COLLECTIVE(allgatherv, MPI_Allgatherv,
           (const void *from, int sent, MPI_Datatype sent_type, void *to, const int *counts, const int *offsets,
            MPI_Datatype got_type),
           (input(from), sent, sent_type, to, counts, offsets, got_type))

/* The look-up */

#define SAME(name) {#name, name}
#define BOTH(blocking, nonblocking, name) {#blocking, name}, {#nonblocking, i##name}

void *__real_dlsym(void *library, const char *name);

void *__wrap_dlsym(void *library, const char *name) {
  const struct {
    const char *name;
    void *address;
  } symbols[] = {
      {"ompi_mpi_comm_world", MPI_COMM_WORLD},
      {"ompi_mpi_comm_self", MPI_COMM_SELF},
      {"ompi_mpi_comm_null", OPEN_NULL},
      {"ompi_request_null", OPEN_NULL},
      {"ompi_mpi_info_null", OPEN_NULL},
      {"ompi_mpi_errors_are_fatal", MPI_ERRORS_ARE_FATAL},
      {"ompi_mpi_errors_return", MPI_ERRORS_RETURN},
      {"ompi_mpi_op_max", MPI_MAX},
      {"ompi_mpi_op_min", MPI_MIN},
      {"ompi_mpi_op_sum", MPI_SUM},
      {"ompi_mpi_op_band", MPI_BAND},
      {"ompi_mpi_op_bor", MPI_BOR},
      {"ompi_mpi_op_bxor", MPI_BXOR},
      {"ompi_mpi_byte", MPI_BYTE},
      {"ompi_mpi_float", MPI_FLOAT},
      {"ompi_mpi_double", MPI_DOUBLE},
      {"ompi_mpi_c_bool", MPI_C_BOOL},
      {"ompi_mpi_int8_t", MPI_INT8_T},
      {"ompi_mpi_int16_t", MPI_INT16_T},
      {"ompi_mpi_int32_t", MPI_INT32_T},
      {"ompi_mpi_int64_t", MPI_INT64_T},
      {"ompi_mpi_uint8_t", MPI_UINT8_T},
      {"ompi_mpi_uint16_t", MPI_UINT16_T},
      {"ompi_mpi_uint32_t", MPI_UINT32_T},
      {"ompi_mpi_uint64_t", MPI_UINT64_T},

      {"MPI_Init_thread", init_thread},
      {"MPI_Initialized", initialized},
      {"MPI_Query_thread", query_thread},
      {"MPI_Is_thread_main", is_thread_main},
      {"MPI_Comm_create_keyval", create_keyval},
      {"MPI_Abort", abort_job},
      {"MPI_Comm_get_attr", get_attr},
      {"MPI_Comm_split_type", split_type},
      {"MPI_Get_count", get_count},
      {"MPI_Irecv", irecv},
      {"MPI_Iprobe", iprobe},
      {"MPI_Test", test},

      BOTH(MPI_Bcast, MPI_Ibcast, bcast),
      BOTH(MPI_Allreduce, MPI_Iallreduce, allreduce),
      BOTH(MPI_Reduce, MPI_Ireduce, reduce),
      BOTH(MPI_Scan, MPI_Iscan, scan),
      BOTH(MPI_Exscan, MPI_Iexscan, exscan),
      BOTH(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, reduce_scatter_block),
      BOTH(MPI_Allgather, MPI_Iallgather, allgather),
      BOTH(MPI_Gather, MPI_Igather, gather),
      BOTH(MPI_Scatter, MPI_Iscatter, scatter),
      BOTH(MPI_Alltoall, MPI_Ialltoall, alltoall),
      BOTH(MPI_Allgatherv, MPI_Iallgatherv, allgatherv),

      /* These need no translation. Any other of MPI's is missing, so that rankwise names it if it
       * comes to need one, and somebody looks at its arguments. */
      SAME(PMPI_Initialized), SAME(MPI_Finalize), SAME(MPI_Finalized), SAME(MPI_Get_library_version),
      SAME(MPI_Error_string), SAME(MPI_Comm_rank), SAME(MPI_Comm_size), SAME(MPI_Comm_test_inter),
      SAME(MPI_Comm_dup), SAME(MPI_Comm_split), SAME(MPI_Comm_free), SAME(MPI_Comm_set_errhandler),
      SAME(MPI_Comm_free_keyval), SAME(MPI_Comm_set_attr), SAME(MPI_Type_contiguous), SAME(MPI_Type_vector),
      SAME(MPI_Type_create_struct), SAME(MPI_Type_create_resized), SAME(MPI_Type_commit), SAME(MPI_Type_free),
      SAME(MPI_Op_create), SAME(MPI_Op_free), SAME(MPI_Isend), SAME(MPI_Issend), SAME(MPI_Cancel),
      SAME(MPI_Request_free), SAME(MPI_Barrier), SAME(MPI_Ibarrier),
  };
  for (size_t at = 0; at < sizeof symbols / sizeof *symbols; at++)
    if (strcmp(name, symbols[at].name) == 0) return symbols[at].address;
  return strncmp(name, "MPI", 3) == 0 ? NULL : __real_dlsym(library, name);
}
