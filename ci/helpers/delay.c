// delay TAP TAP MILLISECONDS: pass frames between two tap devices, each way after that delay.
// It works on kernels without netem. Offloaded frames of 64 KiB pass whole, which keeps it cheap.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { FRAMES = 1024, FRAME_BYTES = 66 * 1024, SECOND = 1000000000 };

// The frames on their way from one tap to the other, oldest first.
static struct line {
  size_t sent, received;
  struct frame {
    int64_t due;
    ssize_t length;
    char bytes[FRAME_BYTES];
  } ring[FRAMES];
} lines[2];

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * SECOND + time.tv_nsec;
}

static int attach(const char *name) {
  struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
  snprintf(request.ifr_name, IFNAMSIZ, "%s", name);
  int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  if (tap < 0 || ioctl(tap, TUNSETIFF, &request) || ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4))
    err(1, "%s", name);
  return tap;
}

// Takes in what has arrived and sends what is due. Returns when the next frame is due.
static int64_t pump(struct line *line, struct pollfd *from, int to, int64_t delay) {
  while (line->received - line->sent < FRAMES) {
    struct frame *frame = &line->ring[line->received % FRAMES];
    frame->length = read(from->fd, frame->bytes, FRAME_BYTES);
    if (frame->length <= 0) break;
    frame->due = now() + delay;
    line->received++;
  }
  int64_t next = INT64_MAX;
  for (; line->sent < line->received; line->sent++) {
    struct frame *frame = &line->ring[line->sent % FRAMES];
    if (frame->due > now()) {
      next = frame->due;
      break;
    }
    if (write(to, frame->bytes, frame->length) < 0) warn("a frame is lost");
  }
  from->events = line->received - line->sent < FRAMES ? POLLIN : 0;
  return next;
}

int main(int argc, char **argv) {
  if (argc != 4) errx(2, "usage: delay TAP TAP MILLISECONDS");
  struct pollfd taps[2] = {{.fd = attach(argv[1])}, {.fd = attach(argv[2])}};
  int64_t delay = atof(argv[3]) * 1e6;
  prctl(PR_SET_TIMERSLACK, 1);
  if (daemon(1, 1)) err(1, "daemon"); // The caller goes on once the taps are attached.
  for (;;) {
    int64_t forth = pump(&lines[0], &taps[0], taps[1].fd, delay);
    int64_t back = pump(&lines[1], &taps[1], taps[0].fd, delay);
    int64_t wait = (forth < back ? forth : back) - now();
    if (wait > 0) ppoll(taps, 2, &(struct timespec){wait / SECOND, wait % SECOND}, NULL);
  }
}
