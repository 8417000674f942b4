/* The program's entry, and simulated time in the place of the system's.
 *
 * SMPI runs all ranks on one thread, each in a copy of this program. A rank lets the others run only
 * when it spends simulated time, so each poll and each sleep must do that. The linker sends the Rust
 * code's calls of NAME to __wrap_NAME. */
#include "glue.h"

#include <errno.h>
#include <pthread.h>
#include <simgrid/actor.h>
#include <simgrid/barrier.h>
#include <simgrid/engine.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

/* The seconds that the first poll of a wait takes, and the most that a later one does. */
#define FIRST_POLL 1e-7
#define LONGEST_POLL 1e-4

static sg_bar_t meeting;
/* The least seconds that a later poll takes, and its share of the wait so far. ci/simulate sets them. */
static double later_poll, share;
/* The seconds for which this rank has polled in vain. */
static double in_vain;
static bool has_polled;

int main(int argc, char **argv) {
  /* SMPI's handles are valid only from here on, and rankwise looks them up before it starts MPI. */
  MPI_Init(&argc, &argv);
  int rank, size;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  /* All ranks are in one process, so they can share a pointer. */
  if (rank == 0) meeting = sg_barrier_init(size);
  MPI_Bcast(&meeting, sizeof meeting, MPI_BYTE, 0, MPI_COMM_WORLD);
  later_poll = atof(getenv("SIMULATE_POLL_MICROSECONDS")) * 1e-6;
  share = atof(getenv("SIMULATE_POLL_PERCENT")) / 100;
  simulate_main();
  return 0;
}

/* Waits for all ranks without a message, and returns the time at which the last has come. */
double simulator_meet(void) {
  sg_barrier_wait(meeting);
  simulator_has_progressed();
  return simgrid_get_clock();
}

/* Polls are most of the simulator's work, so they get longer as a wait does. The wait then ends late
 * by at most `share` of its length. */
void simulator_poll(void) {
  double seconds = in_vain * share;
  if (seconds < later_poll) seconds = later_poll;
  if (seconds > LONGEST_POLL) seconds = LONGEST_POLL;
  if (in_vain == 0) seconds = FIRST_POLL;
  sg_actor_sleep_for(seconds);
  in_vain += seconds;
  has_polled = true;
}

void simulator_has_progressed(void) { in_vain = 0; }

/* A yield is free between polls. In a loop that makes none it must let the other ranks run. */
int __wrap_sched_yield(void) {
  if (!has_polled) simulator_poll();
  has_polled = false;
  return 0;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time) {
  (void)clock;
  double now = simgrid_get_clock();
  time->tv_sec = (time_t)now;
  time->tv_nsec = (long)((now - time->tv_sec) * 1e9);
  return 0;
}

int __wrap_nanosleep(const struct timespec *time, struct timespec *left) {
  (void)left;
  sg_actor_sleep_for(time->tv_sec + time->tv_nsec * 1e-9);
  return 0;
}

/* Rust's `sleep` calls this one or the one above, depending on its version. Its time is relative. */
int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left) {
  (void)clock, (void)flags;
  return __wrap_nanosleep(time, left);
}

/* A real thread has no simulated time. rankwise starts them only as alarms, and can do without. */
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *options, void *(*run)(void *), void *data) {
  (void)thread, (void)options, (void)run, (void)data;
  return EAGAIN;
}

/* The process exits after the simulation, when no rank is left that could run a handler. */
int __wrap_on_exit(void (*handler)(int, void *), void *data) {
  (void)handler, (void)data;
  return 0;
}
