// Preload for MPICH over UCX when ranks outnumber cores: give up the CPU when a poll finds nothing.
// `ci/with --yield` builds and preloads it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker) {
  static unsigned (*next)(void *);
  if (!next) next = dlsym(RTLD_NEXT, "ucp_worker_progress");
  // RTLD_NEXT misses a library that was loaded privately, as Python loads MPI.
  if (!next) next = dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), "ucp_worker_progress");
  unsigned events = next(worker);
  if (!events) sched_yield();
  return events;
}
