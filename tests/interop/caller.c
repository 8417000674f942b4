/* A C program that starts and finalizes MPI, and calls the Rust library in library.rs. */
#include <math.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) \
  do { \
    if (!(condition)) { \
      fprintf(stderr, "caller.c:%d: %s\n", __LINE__, #condition); \
      abort(); \
    } \
  } while (0)

#ifdef MPI_ABI_VERSION
#define MPI_Comm_c2f MPI_Comm_toint
#endif

double sum_from_fortran(int comm, double value);

#ifdef RAW_HANDLES
struct borrower {
  size_t (*extent)(MPI_Datatype);
  size_t (*size)(MPI_Datatype);
  void (*shift)(MPI_Comm, const void *, int, MPI_Datatype, void *, int, MPI_Datatype);
};

struct padded {
  uint8_t a;
  double b;
  int16_t c;
};

double sum_from_c(MPI_Comm comm, double value);
void lend_handles(MPI_Comm comm, const struct borrower *borrower);
MPI_Datatype padded_datatype(MPI_Comm comm);

static size_t extent(MPI_Datatype type) {
  MPI_Aint lower, bytes;
  CHECK(MPI_Type_get_extent(type, &lower, &bytes) == MPI_SUCCESS && lower == 0);
  return (size_t)bytes;
}

static size_t size(MPI_Datatype type) {
  int bytes;
  CHECK(MPI_Type_size(type, &bytes) == MPI_SUCCESS);
  return (size_t)bytes;
}

static void shift(MPI_Comm comm, const void *from, int sent, MPI_Datatype sent_type, void *to,
                  int wanted, MPI_Datatype wanted_type) {
  int rank, ranks, got;
  MPI_Status status;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &ranks);
  CHECK(MPI_Sendrecv(from, sent, sent_type, (rank + 1) % ranks, 0, to, wanted, wanted_type,
                     (rank + ranks - 1) % ranks, 0, comm, &status) == MPI_SUCCESS);
  CHECK(MPI_Get_count(&status, wanted_type, &got) == MPI_SUCCESS && got == wanted);
}

static void borrow_handles(MPI_Comm half, int rank) {
  lend_handles(MPI_COMM_WORLD, &(struct borrower){extent, size, shift});

  /* The datatype outlives the Comm that lent it, and fits C's layout of the struct. */
  MPI_Datatype type = padded_datatype(half);
  struct padded pair[2] = {{1, rank + 0.5, -2}, {rank, 0.25, -rank - 3}};
  CHECK(extent(type) == sizeof(struct padded));
  MPI_Bcast(pair, 2, type, 0, MPI_COMM_WORLD);
  CHECK(pair[0].b == 0.5 && pair[1].a == 0 && pair[1].c == -3);
}
#endif

int main(void) {
  int rank, ranks;
  MPI_Comm half;
  CHECK(isnan(sum_from_fortran(0, 1)));
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);

  double own = rank + 0.5, expected;
  int world = MPI_Comm_c2f(MPI_COMM_WORLD);
  MPI_Allreduce(&own, &expected, 1, MPI_DOUBLE, MPI_SUM, half);
  CHECK(sum_from_fortran(MPI_Comm_c2f(half), own) == expected);
  CHECK(sum_from_fortran(world, 1) == ranks);
  CHECK(isnan(sum_from_fortran(MPI_Comm_c2f(MPI_COMM_NULL), 1)));
#ifdef RAW_HANDLES
  CHECK(sum_from_c(half, own) == expected);
  CHECK(sum_from_c(MPI_COMM_WORLD, 1) == ranks);
  CHECK(isnan(sum_from_c(MPI_COMM_NULL, 1)));
  borrow_handles(half, rank);
#endif

  MPI_Comm_free(&half);
  MPI_Finalize();
  CHECK(isnan(sum_from_fortran(world, 1)));
  printf("rank %d is done\n", rank);
  return 0;
}
