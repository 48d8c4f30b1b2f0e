// The clocks of the host and of the device's queue. All streams are taken as one.
//
// The host pays for each call that queues work and for each wait, and nothing for its own
// computing. A transfer to or from the host costs as much as an empty launch, whatever its size.
#include "timing/model.h"

static double host;   // When the host makes its next call.
static double device; // When the device has done all that is queued.
static double first_queued = -1, last_done;
static bool has_queued; // Since the latest wait.

static double enqueue(double duration) {
  host += HOST_SUBMIT_NS;
  device = later(device, host) + DEVICE_GAP_NS + duration;
  has_queued = true;
  return DEVICE_GAP_NS + duration;
}

double timeline_add_work(double duration) {
  first_queued = first_queued < 0 ? host : first_queued;
  double busy = enqueue(duration);
  last_done = device;
  return busy;
}

void timeline_add_host_transfer(void) {
  enqueue(0);
}

void timeline_add_host_wait(void) {
  host = has_queued ? later(host, device + HOST_WAIT_NS) : host;
  has_queued = false;
}

double timeline_now(void) {
  return later(host, device);
}

double timeline_length(void) {
  return first_queued < 0 ? 0 : last_done + HOST_WAIT_NS - first_queued;
}
