/* The direct C calls that rankwise is measured against, and the limits of the machine.
 *
 * Each function repeats its work `turns` times on `n` elements. `a` and `b` each hold enough
 * doubles for it. Calls with a root pass that role round, so that no rank can run ahead. */
#include <mpi.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define CASE(name)                                                   \
  static inline void name##_once(int n, double *a, double *b, int turn); \
  void name(int n, double *a, double *b, int turns) {                \
    for (int turn = 0; turn < turns; turn++) name##_once(n, a, b, turn); \
  }                                                                  \
  static inline void name##_once(UNUSED int n, UNUSED double *a, UNUSED double *b, UNUSED int turn)
#define UNUSED __attribute__((unused))
#define ROOT (turn % size)
#define PEER (rank ^ 1)

static int rank, size, *counts, *offsets, *theirs, *places;
static MPI_Comm row, column;
static MPI_Win window_of_pair = MPI_WIN_NULL;

CASE(set_up) {
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  counts = calloc(4 * (size_t)size, sizeof(int));
  offsets = counts + size, theirs = offsets + size, places = theirs + size;
  MPI_Comm_split(WORLD, rank / 2, 0, &row);
  MPI_Comm_split(WORLD, rank % 2, 0, &column);
}

static void sum(double *a, int n, MPI_Comm comm) { MPI_Allreduce(MPI_IN_PLACE, a, n, MPI_DOUBLE, MPI_SUM, comm); }

static void accumulate(const int *lengths, int *starts) {
  for (int i = 1; i < size; i++) starts[i] = starts[i - 1] + lengths[i - 1];
}

/* The five jobs. */

CASE(all_reduce) { sum(a, n, WORLD); }

CASE(four_sums) {
  for (int i = 0; i < 4; i++) sum(a + i * n, n, WORLD);
}

CASE(zero_filled_sum) {
  for (int other = 0; other < size; other++)
    if (other != rank)
      for (int i = other; i < n; i += size) a[i] = 0;
  sum(a, n, WORLD);
}

CASE(smallest_by_gather) {
  struct step { double dt; int flag; } *own = (struct step *)a, *all = (struct step *)b;
  MPI_Allgather(own, sizeof *own, MPI_BYTE, all, sizeof *own, MPI_BYTE, WORLD);
  *own = all[0];
  for (int i = 1; i < size; i++)
    if (all[i].dt < own->dt) *own = all[i];
}

CASE(min_loc) { MPI_Allreduce(MPI_IN_PLACE, a, n, MPI_DOUBLE_INT, MPI_MINLOC, WORLD); }
CASE(reduce_to_first) { MPI_Reduce(rank ? a : MPI_IN_PLACE, a, n, MPI_DOUBLE, MPI_SUM, 0, WORLD); }

CASE(row_then_column) {
  sum(a, n, row);
  sum(b, n, column);
}

/* The other calls. */

CASE(barrier) { MPI_Barrier(WORLD); }
CASE(broadcast) { MPI_Bcast(a, n, MPI_DOUBLE, ROOT, WORLD); }
/* A root sends its result in the next turn, as it does in place. MPICH 4 crashes in place. */
CASE(reduce) { MPI_Reduce(rank == ROOT ? a : b, rank == ROOT ? b : NULL, n, MPI_DOUBLE, MPI_SUM, ROOT, WORLD); }
CASE(gather) { MPI_Gather(a, n, MPI_DOUBLE, b, n, MPI_DOUBLE, ROOT, WORLD); }
CASE(scatter) { MPI_Scatter(b, n, MPI_DOUBLE, a, n, MPI_DOUBLE, ROOT, WORLD); }
CASE(all_gather) { MPI_Allgather(a, n, MPI_DOUBLE, b, n, MPI_DOUBLE, WORLD); }
CASE(all_to_all) { MPI_Alltoall(a, n, MPI_DOUBLE, b, n, MPI_DOUBLE, WORLD); }
CASE(scan) { MPI_Scan(MPI_IN_PLACE, a, n, MPI_DOUBLE, MPI_SUM, WORLD); }
CASE(exclusive_scan) { MPI_Exscan(MPI_IN_PLACE, a, n, MPI_DOUBLE, MPI_SUM, WORLD); }
CASE(reduce_scatter) { MPI_Reduce_scatter_block(b, a, n, MPI_DOUBLE, MPI_SUM, WORLD); }

CASE(gather_ragged) {
  MPI_Gather(&n, 1, MPI_INT, counts, 1, MPI_INT, ROOT, WORLD);
  accumulate(counts, offsets);
  MPI_Gatherv(a, n, MPI_DOUBLE, b, counts, offsets, MPI_DOUBLE, ROOT, WORLD);
}

CASE(scatter_ragged) {
  for (int i = 0; i < size; i++) counts[i] = n;
  accumulate(counts, offsets);
  MPI_Scatter(counts, 1, MPI_INT, &n, 1, MPI_INT, ROOT, WORLD);
  MPI_Scatterv(b, counts, offsets, MPI_DOUBLE, a, n, MPI_DOUBLE, ROOT, WORLD);
}

CASE(all_gather_ragged) {
  MPI_Allgather(&n, 1, MPI_INT, counts, 1, MPI_INT, WORLD);
  accumulate(counts, offsets);
  MPI_Allgatherv(a, n, MPI_DOUBLE, b, counts, offsets, MPI_DOUBLE, WORLD);
}

CASE(all_to_all_ragged) {
  for (int i = 0; i < size; i++) counts[i] = n;
  MPI_Alltoall(counts, 1, MPI_INT, theirs, 1, MPI_INT, WORLD);
  accumulate(counts, offsets);
  accumulate(theirs, places);
  MPI_Alltoallv(a, counts, offsets, MPI_DOUBLE, b, theirs, places, MPI_DOUBLE, WORLD);
}

static void pass(double *a, int n, MPI_Datatype type, int turn) {
  if (turn % 2 == rank % 2) MPI_Send(a, n, type, PEER, 0, WORLD);
  else MPI_Recv(a, n, type, PEER, 0, WORLD, MPI_STATUS_IGNORE);
}

CASE(send_and_receive_into) { pass(a, n, MPI_DOUBLE, turn); }

CASE(send_and_receive) {
  MPI_Status status;
  if (turn % 2 == rank % 2) {
    MPI_Send(a, n, MPI_DOUBLE, PEER, 0, WORLD);
    return;
  }
  MPI_Probe(PEER, 0, WORLD, &status);
  MPI_Get_count(&status, MPI_DOUBLE, &n);
  double *values = malloc((size_t)n * sizeof(double));
  MPI_Recv(values, n, MPI_DOUBLE, PEER, 0, WORLD, MPI_STATUS_IGNORE);
  free(values);
}

CASE(send_receive) { MPI_Sendrecv(a, n, MPI_DOUBLE, PEER, 0, b, n, MPI_DOUBLE, PEER, 0, WORLD, MPI_STATUS_IGNORE); }

CASE(start_messages) {
  MPI_Request in, out;
  MPI_Irecv(b, n, MPI_DOUBLE, PEER, 0, WORLD, &in);
  MPI_Isend(a, n, MPI_DOUBLE, PEER, 0, WORLD, &out);
  MPI_Wait(&in, MPI_STATUS_IGNORE);
  MPI_Wait(&out, MPI_STATUS_IGNORE);
}

/* Exchanges in which the two buffers change roles in each turn. */

CASE(pass_on) { send_receive_once(n, turn % 2 ? a : b, turn % 2 ? b : a, turn); }

CASE(pass_on_with_waitall) {
  MPI_Request requests[2];
  MPI_Status statuses[2];
  MPI_Irecv(turn % 2 ? b : a, n, MPI_DOUBLE, PEER, 0, WORLD, &requests[0]);
  MPI_Isend(turn % 2 ? a : b, n, MPI_DOUBLE, PEER, 0, WORLD, &requests[1]);
  MPI_Waitall(2, requests, statuses);
}

CASE(start_broadcast) {
  MPI_Request request;
  MPI_Ibcast(a, n, MPI_DOUBLE, ROOT, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(start_all_reduce) {
  MPI_Request request;
  MPI_Iallreduce(MPI_IN_PLACE, a, n, MPI_DOUBLE, MPI_SUM, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(poll_all_reduce) {
  MPI_Request request;
  MPI_Iallreduce(MPI_IN_PLACE, a, n, MPI_DOUBLE, MPI_SUM, WORLD, &request);
  for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

/* Root 0 alone, so that it can run ahead. */
CASE(broadcast_from_first) { MPI_Bcast(a, n, MPI_DOUBLE, 0, WORLD); }

/* Long moves of what a rank has received in the turn before. */

CASE(fresh_broadcast) { broadcast_once(n, a, b, turn); }
CASE(fresh_gather) { gather_once(n, ROOT == rank ? a : b + PEER * n, b, turn); }
CASE(fresh_scatter) { scatter_once(n, ROOT == rank ? a : b + PEER * n, b, turn); }
CASE(fresh_all_gather) { all_gather_once(n, (turn % 2 ? b : a) + PEER * n, turn % 2 ? a : b, turn); }
CASE(fresh_all_to_all) { all_to_all_once(n, turn % 2 ? b : a, turn % 2 ? a : b, turn); }

/* Every second double, through a vector datatype that is made once. */

static MPI_Datatype every_second(int n) {
  static MPI_Datatype type;
  static int made;
  if (made == n) return type;
  if (made) MPI_Type_free(&type);
  if ((made = n)) MPI_Type_vector(n, 1, 2, MPI_DOUBLE, &type), MPI_Type_commit(&type);
  return type;
}

CASE(strided_send) { pass(a, 1, every_second(n), turn); }
CASE(strided_broadcast) { MPI_Bcast(a, 1, every_second(n), ROOT, WORLD); }
CASE(tear_down) {
  every_second(0);
  if (window_of_pair != MPI_WIN_NULL) MPI_Win_free(&window_of_pair);
}

/* Halos, in each way that can be the fastest. Face k of a rank goes to face k of its peer. */

enum way { ISEND, POLLED, SENDRECV, SEND_FIRST };
struct face { double *from, *to; int n; };

static inline void exchange(enum way way, int count, const struct face *faces) {
  MPI_Request requests[52];
  MPI_Status statuses[52];
  int started = 0, done = 0;
  for (int k = 0; k < count && way <= POLLED; k++)
    MPI_Irecv(faces[k].to, faces[k].n, MPI_DOUBLE, PEER, k, WORLD, &requests[started++]);
  for (int k = 0; k < count; k++) {
    struct face it = faces[k];
    if (way == SENDRECV) MPI_Sendrecv(it.from, it.n, MPI_DOUBLE, PEER, k, it.to, it.n, MPI_DOUBLE, PEER, k, WORLD, statuses);
    else MPI_Isend(it.from, it.n, MPI_DOUBLE, PEER, k, WORLD, &requests[started++]);
  }
  for (int k = 0; k < count && way == SEND_FIRST; k++)
    MPI_Recv(faces[k].to, faces[k].n, MPI_DOUBLE, PEER, k, WORLD, MPI_STATUS_IGNORE);
  while (way == POLLED && !done) MPI_Testall(started, requests, &done, statuses);
  if (way == ISEND || way == SEND_FIRST) MPI_Waitall(started, requests, statuses);
}

/* Three of six rows, which move on in each turn. The middle one is sent. */
static inline struct face row_face(int n, double *a, int turn) {
  double *middle = a + (size_t)n * (rank % 2 ? 4 - turn % 4 : 1 + turn % 4);
  return (struct face){middle, rank % 2 ? middle - n : middle + n, n};
}

static inline void row_halo(enum way way, int n, double *a, int turn) {
  struct face face = row_face(n, a, turn);
  exchange(way, 1, &face);
}

CASE(row_isend) { row_halo(ISEND, n, a, turn); }
CASE(row_polled) { row_halo(POLLED, n, a, turn); }
CASE(row_sendrecv) { row_halo(SENDRECV, n, a, turn); }
CASE(row_send_first) { row_halo(SEND_FIRST, n, a, turn); }

void row_persistent(int n, double *a, UNUSED double *b, int turns) {
  MPI_Request requests[4][2];
  MPI_Status statuses[2];
  for (int i = 0; i < 4; i++) {
    struct face face = row_face(n, a, i);
    MPI_Recv_init(face.to, n, MPI_DOUBLE, PEER, 0, WORLD, &requests[i][0]);
    MPI_Send_init(face.from, n, MPI_DOUBLE, PEER, 0, WORLD, &requests[i][1]);
  }
  for (int turn = 0; turn < turns; turn++) MPI_Startall(2, requests[turn % 4]), MPI_Waitall(2, requests[turn % 4], statuses);
  for (int i = 0; i < 8; i++) MPI_Request_free(&requests[i / 2][i % 2]);
}

enum { ROWS = 34, WIDTH = 66 };
#define EDGE (a + (rank % 2 ? 1 : WIDTH - 2))
#define GHOST (a + (rank % 2 ? 0 : WIDTH - 1))

static inline void pack(double *restrict packed, const double *restrict cells, int n) {
  for (int i = 0; i < n; i++) packed[i] = cells[i * WIDTH];
}

static inline void unpack(double *restrict cells, const double *restrict packed, int n) {
  for (int i = 0; i < n; i++) cells[i * WIDTH] = packed[i];
}

static inline void column_halo(enum way way, int n, double *a, double *b) {
  pack(b, EDGE, n);
  exchange(way, 1, &(struct face){b, b + n, n});
  unpack(GHOST, b + n, n);
}

CASE(column_isend) { column_halo(ISEND, n, a, b); }
CASE(column_polled) { column_halo(POLLED, n, a, b); }
CASE(column_sendrecv) { column_halo(SENDRECV, n, a, b); }
CASE(column_send_first) { column_halo(SEND_FIRST, n, a, b); }

void column_vector(int n, double *a, UNUSED double *b, int turns) {
  MPI_Datatype type;
  MPI_Type_vector(n, 1, WIDTH, MPI_DOUBLE, &type), MPI_Type_commit(&type);
  for (int turn = 0; turn < turns; turn++) MPI_Sendrecv(EDGE, 1, type, PEER, 0, GHOST, 1, type, PEER, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Type_free(&type);
}

/* One step of Jacobi from `a` to `b`. The sum of the squared changes goes behind the cells of `b`. */
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
void relax(UNUSED int n, double *restrict a, double *restrict b, UNUSED int turns) {
  double sums[WIDTH - 2] = {0};
  for (int first = WIDTH + 1; first < (ROWS - 1) * WIDTH; first += WIDTH)
    for (int i = 0; i < WIDTH - 2; i++) {
      const double *u = a + first + i;
      double change = 0.2 * (u[-1] + u[1] + u[-WIDTH] + u[WIDTH]) - 0.8 * *u;
      b[first + i] = *u + change, sums[i] += change * change;
    }
  for (int half = (WIDTH - 2) / 2; half > 0; half /= 2)
    for (int i = 0; i < half; i++) sums[i] += sums[half + i];
  b[ROWS * WIDTH] = sums[0];
}

/* A step with `n` faces. Columns are packed behind the cells of `a`. */
static inline void heat(enum way way, int n, double *a, double *b) {
  double *last = a + (ROWS - 1) * WIDTH, *spare = last + WIDTH;
  struct face down = {last - WIDTH, n == 1 ? last : a, WIDTH}, up = {a + WIDTH, n == 1 ? a : last, WIDTH};
  struct face faces[] = {n == 1 && rank % 2 ? up : down, up, {spare, spare + 2 * ROWS, ROWS}, {spare + ROWS, spare + 3 * ROWS, ROWS}};
  if (n == 4) pack(faces[2].from, a + WIDTH - 2, ROWS), pack(faces[3].from, a + 1, ROWS);
  exchange(way, n == 4 ? 4 : 1, faces);
  if (n == 4) unpack(a, faces[2].to, ROWS), unpack(a + WIDTH - 1, faces[3].to, ROWS);
  relax(0, a, b, 1);
  sum(b + ROWS * WIDTH, 1, row);
}

CASE(heat_isend) { heat(ISEND, n, turn % 2 ? b : a, turn % 2 ? a : b); }
CASE(heat_polled) { heat(POLLED, n, turn % 2 ? b : a, turn % 2 ? a : b); }
CASE(heat_send_first) { heat(SEND_FIRST, n, turn % 2 ? b : a, turn % 2 ? a : b); }

/* Ghosts: every second of 2n elements, by a list as for any mesh. They are packed behind those. */

static inline void ghosts(enum way way, int n, double *from, double *to) {
  static int *list, listed;
  if (listed != n) {
    list = realloc(list, (size_t)(listed = n) * sizeof *list);
    for (int i = 0; i < n; i++) list[i] = 2 * i;
  }
  for (int i = 0; i < n; i++) from[2 * n + i] = from[list[i]];
  exchange(way, 1, &(struct face){from + 2 * n, to, n});
}

#define IN_TURN turn % 2 ? b : a, turn % 2 ? a : b
CASE(ghosts_isend) { ghosts(ISEND, n, IN_TURN); }
CASE(ghosts_polled) { ghosts(POLLED, n, IN_TURN); }
CASE(ghosts_sendrecv) { ghosts(SENDRECV, n, IN_TURN); }
CASE(ghosts_send_first) { ghosts(SEND_FIRST, n, IN_TURN); }

/* A plan with one neighbour, and the making of one for 26, all of which are the other rank of the pair. */

static MPI_Comm graph_to_peer(int edges) {
  MPI_Comm graph;
  int peers[26], weights[26];
  for (int i = 0; i < edges; i++) peers[i] = PEER % 2, weights[i] = 1;
  MPI_Dist_graph_create(row, 1, (int[]){rank % 2}, &edges, peers, weights, MPI_INFO_NULL, 0, &graph);
  return graph;
}

CASE(neighbor_alltoallv) {
  static MPI_Comm graph = MPI_COMM_NULL;
  const int start = 0;
  if (graph == MPI_COMM_NULL) graph = graph_to_peer(1);
  MPI_Neighbor_alltoallv(turn % 2 ? b : a, &n, &start, MPI_DOUBLE, turn % 2 ? a : b, &n, &start, MPI_DOUBLE, graph);
}

CASE(neighbor_waitall) { exchange(ISEND, 1, &(struct face){IN_TURN, n}); }

CASE(make_graph) {
  int lengths[26], learnt[26];
  MPI_Comm graph = graph_to_peer(26);
  for (int i = 0; i < 26; i++) lengths[i] = n;
  MPI_Neighbor_alltoall(lengths, 1, MPI_INT, learnt, 1, MPI_INT, graph);
  MPI_Comm_free(&graph);
}

/* CG with a 27-point operator on 8³ cells. `a` holds the direction, its ghosts by side, and from DOT on
 * the sum under way and the residual's norm. `b` holds the product, the residual and the solution. */

enum { CELLS = 512, GHOSTS = 488, DOT = 2 * CELLS };
static short columns[CELLS][27], sent[GHOSTS], side_ends[27];

static void number_the_cells(void) {
  short places[10][10][10];
  int count = 0;
  for (int side = 0; side < 27; side_ends[side++] = (short)count)
    for (int cell = 0; cell < CELLS; cell++) {
      int at[3], touches = 1;
      for (int axis = 0, digits = side; axis < 3; axis++, digits /= 3) {
        int own = cell >> 3 * axis & 7, way = digits % 3;
        touches &= way == 1 || own == (way ? 0 : 7);
        at[axis] = way == 1 ? own + 1 : way ? 9 : 0;
      }
      if (touches) places[at[2]][at[1]][at[0]] = (short)(side == 13 ? cell : CELLS + count);
      if (touches && side != 13) sent[count++] = (short)cell;
    }
  for (int cell = 0; cell < CELLS; cell++)
    for (int k = 0; k < 27; k++) columns[cell][k] = places[cell / 64 + k / 9][cell / 8 % 8 + k / 3 % 3][cell % 8 + k % 3];
}

/* These three get the turn as their last argument. The solver starts again before it converges. */
__attribute__((noinline)) void cg_multiply(UNUSED int n, double *restrict a, double *restrict b, UNUSED int turn) {
  double dot = 0;
  if (!side_ends[26]) number_the_cells();
  for (int i = 0; i < CELLS; i++) {
    double sums[3] = {28 * a[i], 0, 0};
    for (int k = 0; k < 27; k++) sums[k % 3] -= a[columns[i][k]];
    dot += a[i] * (b[i] = sums[0] + sums[1] + sums[2]);
  }
  a[DOT] = dot;
}

__attribute__((noinline)) void cg_descend(UNUSED int n, double *restrict a, double *restrict b, int turn) {
  double alpha = a[DOT + 1] / a[DOT], *r = b + CELLS, *x = r + CELLS, norm = 0;
  for (int i = 0; i < CELLS; i++) x[i] += alpha * a[i], r[i] -= alpha * b[i];
  for (int i = 0; i < CELLS && turn % 8 == 0; i++) a[i] = x[i] = 0, r[i] = i % 7;
  for (int i = 0; i < CELLS; i++) norm += r[i] * r[i];
  a[DOT] = norm;
}

__attribute__((noinline)) void cg_turn(UNUSED int n, double *restrict a, double *restrict b, UNUSED int turn) {
  double beta = a[DOT] / a[DOT + 1];
  for (int i = 0; i < CELLS; i++) a[i] = b[CELLS + i] + beta * a[i];
  a[DOT + 1] = a[DOT];
}

static inline void cg(enum way way, double *a, double *b, int turn) {
  static double packed[GHOSTS];
  struct face faces[26];
  if (!side_ends[26]) number_the_cells();
  for (int i = 0; i < GHOSTS; i++) packed[i] = a[sent[i]];
  for (int side = 0, start = 0; side < 27; start = side_ends[side++])
    if (side != 13) faces[side - (side > 13)] = (struct face){packed + start, a + CELLS + start, side_ends[side] - start};
  exchange(way, 26, faces);
  cg_multiply(0, a, b, turn), sum(a + DOT, 1, row);
  cg_descend(0, a, b, turn), sum(a + DOT, 1, row);
  cg_turn(0, a, b, turn);
}

CASE(cg_isend) { cg(ISEND, a, b, turn); }
CASE(cg_polled) { cg(POLLED, a, b, turn); }
CASE(cg_send_first) { cg(SEND_FIRST, a, b, turn); }

/* Transposes of n³ complex doubles between two ranks: the first two axes change places. */

static double *spare_blocks(size_t doubles) {
  static double *spare;
  static size_t room;
  return room >= doubles ? spare : (spare = realloc(spare, (room = doubles) * sizeof *spare));
}

/* Copies a block's lines. The strides count lines: along the axis that is cut before, and after. */
static inline void copy_block(int n, double *to, const int to_strides[2], const double *from, const int strides[2]) {
  for (int i = 0; i < n / 2; i++)
    for (int j = 0; j < n / 2; j++)
      memcpy(to + 2L * n * (i * to_strides[0] + j * to_strides[1]), from + 2L * n * (i * strides[0] + j * strides[1]), 16 * (size_t)n);
}

static inline void transpose(int keeps_own, int n, double *from, double *to) {
  const int before[] = {n, 1}, after[] = {1, n}, packed[] = {n / 2, 1}, own = rank % 2, block = n * n * n / 2;
  double *out = spare_blocks(4 * (size_t)block), *in = out + 2 * block;
  for (int k = 0; k < 2; k++)
    if (keeps_own && k == own) copy_block(n, to + k * n * n, after, from + k * n * n, before);
    else copy_block(n, out + k * block, packed, from + k * n * n, before);
  if (keeps_own) exchange(SENDRECV, 1, &(struct face){out + !own * block, in + !own * block, block});
  else MPI_Alltoall(out, block, MPI_DOUBLE, in, block, MPI_DOUBLE, row);
  for (int k = 0; k < 2; k++)
    if (!keeps_own || k != own) copy_block(n, to + k * n * n, after, in + k * block, packed);
}

CASE(transpose_packed) { transpose(0, n, IN_TURN); }
CASE(transpose_by_hand) { transpose(1, n, IN_TURN); }

void transpose_typed(int n, double *a, double *b, int turns) {
  MPI_Datatype out, lines, in;
  const int ones[] = {1, 1}, starts[] = {0, 8 * n * n};
  MPI_Type_vector(n / 2, n * n, 2 * n * n, MPI_DOUBLE, &out);
  MPI_Type_vector(n / 2, 2 * n, 2 * n * n, MPI_DOUBLE, &lines);
  MPI_Type_create_hvector(n / 2, 1, 16 * n, lines, &in);
  MPI_Type_commit(&out), MPI_Type_commit(&in);
  for (int turn = 0; turn < turns; turn++)
    MPI_Alltoallw(turn % 2 ? b : a, ones, starts, (MPI_Datatype[]){out, out}, turn % 2 ? a : b, ones, starts, (MPI_Datatype[]){in, in}, row);
  MPI_Type_free(&out), MPI_Type_free(&lines), MPI_Type_free(&in);
}

/* One-sided calls on the other rank of a pair. A turn is an epoch, of about SINGLES doubles or one call. */

enum { BLOCK = 1 << 20, SINGLES = 1000 };

static MPI_Win open_window(void) {
  double *own;
  if (window_of_pair != MPI_WIN_NULL) return window_of_pair;
  MPI_Win_allocate(BLOCK * sizeof *own, sizeof *own, MPI_INFO_NULL, row, &own, &window_of_pair);
  memset(own, 0, BLOCK * sizeof *own);
  return window_of_pair;
}

#define EPOCHS(name, call, ...)                                                             \
  void name(int n, double *a, UNUSED double *b, int turns) {                                \
    MPI_Win window = open_window();                                                         \
    for (long turn = 0; turn < turns; turn++) {                                             \
      MPI_Win_fence(MPI_MODE_NOPRECEDE, window);                                            \
      for (long at = 0; at == 0 || at < SINGLES / n; at++)                                  \
        call(a + at * n, n, MPI_DOUBLE, PEER % 2, (turn + at) * 7919 % (BLOCK / n) * n, n, MPI_DOUBLE, __VA_ARGS__); \
      MPI_Win_fence(MPI_MODE_NOSUCCEED, window);                                            \
    }                                                                                       \
  }

EPOCHS(window_get, MPI_Get, window)
EPOCHS(window_put, MPI_Put, window)
EPOCHS(window_accumulate, MPI_Accumulate, MPI_SUM, window)

CASE(window_fetch) {
  uint64_t one = 1, before;
  MPI_Win window = open_window();
  MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
  for (int at = 0; at < SINGLES; at++) MPI_Fetch_and_op(&one, &before, MPI_UINT64_T, 0, 0, MPI_SUM, window), MPI_Win_flush(0, window);
  MPI_Win_unlock_all(window);
}

/* Files of HEIGHT × LENGTH doubles, which reach the disk. If `n` is set, the old one is deleted first. */

enum { HEIGHT = 4096, LENGTH = 8192 };

static void write_file(int anew, double *a, int count, MPI_Datatype in_memory, MPI_Offset start, MPI_Datatype in_file) {
  MPI_File file;
  if (anew && rank == 0) MPI_File_delete("theirs.dat", MPI_INFO_NULL);
  MPI_Barrier(WORLD);
  if (MPI_File_open(WORLD, "theirs.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file) ||
      MPI_File_set_view(file, start, MPI_DOUBLE, in_file, "native", MPI_INFO_NULL) ||
      MPI_File_write_all(file, a, count, in_memory, MPI_STATUS_IGNORE) || MPI_File_sync(file) || MPI_File_close(&file))
    MPI_Abort(WORLD, 1);
}

CASE(file_rows) {
  int count = HEIGHT * LENGTH / size;
  write_file(n, a, count, MPI_DOUBLE, (MPI_Offset)sizeof *a * count * rank, MPI_DOUBLE);
}

/* Two ranks lie side by side, and each block has a halo. */
CASE(file_blocks) {
  MPI_Datatype in_memory, in_file;
  const int block[] = {HEIGHT / (size / 2), LENGTH / 2}, starts[] = {rank / 2 * block[0], rank % 2 * block[1]};
  MPI_Type_create_subarray(2, (int[]){block[0] + 2, block[1] + 2}, block, (int[]){1, 1}, MPI_ORDER_C, MPI_DOUBLE, &in_memory);
  MPI_Type_create_subarray(2, (int[]){HEIGHT, LENGTH}, block, starts, MPI_ORDER_C, MPI_DOUBLE, &in_file);
  MPI_Type_commit(&in_memory), MPI_Type_commit(&in_file);
  write_file(n, a, 1, in_memory, 0, in_file);
  MPI_Type_free(&in_memory), MPI_Type_free(&in_file);
}

/* The limits. */

/* Both buffers have a page to spare. Page-aligned, memcpy is at its best. */
CASE(copy) {
  a += -(uintptr_t)a % 4096 / sizeof *a, b += -(uintptr_t)b % 4096 / sizeof *b;
  memcpy(turn % 2 ? a : b, turn % 2 ? b : a, (size_t)n * sizeof(double));
  atomic_signal_fence(memory_order_seq_cst);
}

/* Each of two ranks writes a line of its own, and waits for the other's. */
void line_exchange(UNUSED int n, UNUSED double *a, UNUSED double *b, int turns) {
  static _Atomic uint64_t *lines;
  static uint64_t count;
  if (!lines) {
    MPI_Win window;
    MPI_Aint bytes;
    int unit;
    char *base;
    MPI_Win_allocate_shared(rank ? 0 : 8192, 1, MPI_INFO_NULL, row, &base, &window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &base);
    lines = (_Atomic uint64_t *)(base + -(uintptr_t)base % 128);
    for (int i = 0; i < 64; i++) lines[i] = 0;
    MPI_Barrier(row);
  }
  for (int turn = 0; turn < turns; turn++) {
    int pair = 32 * (int)(++count % 2);
    atomic_store_explicit(&lines[pair + 16 * (rank % 2)], count, memory_order_release);
    while (atomic_load_explicit(&lines[pair + 16 * (PEER % 2)], memory_order_acquire) != count) continue;
  }
}
