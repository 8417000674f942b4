// Preload for ci/helpers/nfs: a rank that yields sleeps instead. User-mode Linux has one core, and counts
// its use only at each tick, so two ranks that yield to each other would keep it from a third for 10 ms.
#include <sched.h>
#include <unistd.h>

int sched_yield(void) {
  usleep(500);
  return 0;
}
