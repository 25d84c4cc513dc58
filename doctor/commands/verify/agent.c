// The driver loads this into each CUDA process of the user's command. It decides nothing: it tells gpudoctor of the
// driver's calls, and at a launch holds the process still and makes the calls that gpudoctor asks for.
// agent.py has the other end. It declares the little that it needs of CUPTI, whose headers are seldom at hand.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

typedef uint64_t word;
enum { DRIVER_API = 1, MOST_CALLBACKS = 2048, MOST_EVENTS = 4096, KERNEL_SLOTS = 1 << 18, SECONDS_FOR_OTHERS = 2 };
enum command { RESUME, CALL, READ, WRITE, HOLD };
enum role { IGNORED, NOTED, LOADS, LAUNCHES };

struct callback {
  int is_exit;
  const char* name;
  const word* arguments;
  const int* status;
  const char* kernel_name;
};
struct event {
  char name[40];
  word context, pointee, arguments[8];
};

// With each, how many words its arguments take, which of them is the kernel, and whether the first is a result.
static const struct watched {
  const char* name;
  enum role role;
  int words, kernel, has_result;
} watched[] = {
    {"cuMemAlloc_v2", NOTED, 2, 0, 1},           {"cuMemAllocPitch_v2", NOTED, 4, 0, 1},
    {"cuMemAllocAsync", NOTED, 2, 0, 1},         {"cuMemAllocFromPoolAsync", NOTED, 2, 0, 1},
    {"cuMemMap", NOTED, 2},                      {"cuMemUnmap", NOTED, 2},
    {"cuMemFree_v2", NOTED, 1},                  {"cuMemFreeAsync", NOTED, 1},
    {"cuMemAllocManaged", NOTED, 2, 0, 1},       {"cuIpcGetMemHandle", NOTED, 2},
    {"cuStreamCreate", NOTED, 1, 0, 1},          {"cuStreamCreateWithPriority", NOTED, 1, 0, 1},
    {"cuStreamDestroy_v2", NOTED, 1},            {"cuStreamBeginCapture_v2", NOTED, 1},
    {"cuStreamBeginCaptureToGraph", NOTED, 1},   {"cuStreamEndCapture", NOTED, 1},
    {"cuModuleGetFunction", NOTED, 2, 0, 1},     {"cuLibraryGetKernel", NOTED, 2, 0, 1},
    {"cuLibraryGetModule", NOTED, 2, 0, 1},      {"cuKernelGetFunction", NOTED, 2, 0, 1},
    {"cuModuleLoad", LOADS, 2, 0, 1},
    {"cuModuleLoadData", LOADS, 2, 0, 1},        {"cuModuleLoadDataEx", LOADS, 2, 0, 1},
    {"cuModuleLoadFatBinary", LOADS, 2, 0, 1},   {"cuLibraryLoadData", LOADS, 2, 0, 1},
    {"cuLibraryLoadFromFile", LOADS, 2, 0, 1},   {"cuLaunchKernel", LAUNCHES, 8, 0},
    {"cuLaunchCooperativeKernel", LAUNCHES, 7, 0}, {"cuLaunchKernelEx", LAUNCHES, 4, 1},
};

static const struct watched* by_callback[MOST_CALLBACKS];
static struct event events[MOST_EVENTS];
static word event_count, finished_kernels[KERNEL_SLOTS], finished_count;
static char arena[1 << 20] __attribute__((aligned(64)));
static int connection = -1, memory = -1, calls_in_flight, is_held;
static void* driver;
static pid_t own_pid;
static pthread_mutex_t talking = PTHREAD_MUTEX_INITIALIZER, gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t gate_moved = PTHREAD_COND_INITIALIZER;
static __thread int depth, is_ours, is_judging, is_counted;

static int transfer(void* data, word size, int sends) {
  for (char* at = data; size;) {
    ssize_t done = sends ? send(connection, at, size, MSG_NOSIGNAL) : recv(connection, at, size, 0);
    if (done <= 0 && !(done < 0 && errno == EINTR)) return 0;
    if (done > 0) at += done, size -= done;
  }
  return 1;
}

// Other threads wait at their next call of the driver. False if one stays inside it, as to wait for this launch.
static word hold_others(void) {
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_sec += SECONDS_FOR_OTHERS;
  pthread_mutex_lock(&gate);
  is_held = 1;
  while (calls_in_flight && pthread_cond_timedwait(&gate_moved, &gate, &until) != ETIMEDOUT) continue;
  word is_still = !calls_in_flight;
  pthread_mutex_unlock(&gate);
  return is_still;
}

static void release_others(void) {
  pthread_mutex_lock(&gate);
  is_held = 0;
  pthread_cond_broadcast(&gate_moved);
  pthread_mutex_unlock(&gate);
}

static void count_call(int is_in_flight) {
  if (is_counted == is_in_flight) return;
  pthread_mutex_lock(&gate);
  while (is_in_flight && is_held) pthread_cond_wait(&gate_moved, &gate);
  calls_in_flight += is_in_flight ? 1 : -1;
  if (is_held) pthread_cond_broadcast(&gate_moved);
  pthread_mutex_unlock(&gate);
  is_counted = is_in_flight;
}

// Sends the events, and obeys until it is told to go on. Returns the word that comes with that.
static word consult(const char* kernel_name) {
  word head[2] = {event_count, kernel_name ? strlen(kernel_name) : 0}, request[14], answer = 0;
  int is_open = transfer(head, sizeof head, 1) && transfer(events, event_count * sizeof *events, 1) &&
                transfer((void*)kernel_name, head[1], 1);
  event_count = 0, is_ours = 1;
  while (is_open && (is_open = transfer(request, sizeof request, 0)) && request[0] != RESUME) {
    word* a = request + 2;
    if (request[0] == CALL) {
      typedef int function(word, word, word, word, word, word, word, word, word, word, word);
      char name[64] = {0};
      function* called = transfer(name, request[1], 0) ? (function*)dlsym(driver, name) : 0;
      answer = called ? called(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]) : 500;
    } else if (request[0] == READ) {
      // Through the file, so that a wrong address is an error and no crash.
      ssize_t size = pread(memory, arena + sizeof arena / 2, a[1], a[0]);
      answer = size < 0 ? 0 : size;
    } else if (request[0] == WRITE) {
      transfer(arena + a[0], a[1], 0);
    } else {
      answer = hold_others();
    }
    is_open = transfer(&answer, sizeof answer, 1);
    if (request[0] == READ) transfer(arena + sizeof arena / 2, answer, 1);
  }
  is_ours = 0;
  return is_open ? request[1] : 0;
}

static void note(const struct watched* call, const struct callback* data) {
  static int (*current_context)(word*);
  struct event* event = memset(&events[event_count++], 0, sizeof *event);
  strncpy(event->name, data->name, sizeof event->name - 1);
  memcpy(event->arguments, data->arguments, call->words * sizeof(word));
  if (call->has_result) event->pointee = *(const word*)data->arguments[0];
  if (!strcmp(call->name, "cuMemAllocPitch_v2")) event->arguments[1] = *(word*)data->arguments[1] * data->arguments[3];
  if (!current_context) current_context = (int (*)(word*))dlsym(driver, "cuCtxGetCurrent");
  is_ours = 1, current_context(&event->context), is_ours = 0;
}

// Its slot if it is finished with, or else the empty one where it would go.
static word* slot_of(word kernel) {
  word at = kernel * 0x9e3779b97f4a7c15u >> 46;
  while (finished_kernels[at] && finished_kernels[at] != kernel) at = (at + 1) % KERNEL_SLOTS;
  return &finished_kernels[at];
}

// gpudoctor answers each launch with these bits.
enum { WANTS_ITS_END = 1, IS_FINISHED = 2 };

static void on_launch(const struct watched* call, const struct callback* data) {
  word kernel = data->arguments[call->kernel], answer;
  if (data->is_exit ? !is_judging : *slot_of(kernel) == kernel) return;
  if (!data->is_exit) count_call(0), pthread_mutex_lock(&talking);
  note(call, data);
  events[event_count - 1].pointee = data->is_exit ? *data->status : 0;
  answer = consult(data->kernel_name ? data->kernel_name : "?");
  if (answer & IS_FINISHED && finished_count < KERNEL_SLOTS / 2) *slot_of(kernel) = kernel, finished_count++;
  is_judging = answer & WANTS_ITS_END;
  if (is_judging) return;
  release_others();
  pthread_mutex_unlock(&talking);
  if (!data->is_exit) count_call(1);
}

static void on_call(void* unused, int domain, uint32_t id, const struct callback* data) {
  const struct watched* call = id < MOST_CALLBACKS ? by_callback[id] : 0;
  if (is_ours || domain != DRIVER_API) return;
  if (!data->is_exit && !depth++) count_call(1);
  int errno_before = errno;
  if (call && call->role == LAUNCHES && depth == 1) {
    on_launch(call, data);
  } else if (call && call->role != LAUNCHES && data->is_exit && !*data->status && getpid() == own_pid) {
    // What it has made is not in use yet, so a replay may go ahead. Of what it has freed, a replay must hear first.
    if (call->has_result && depth == 1) count_call(0);
    // Inside a launch that is being judged, this thread has the lock already.
    if (!is_judging) pthread_mutex_lock(&talking);
    note(call, data);
    // A handle that was unloaded is given out again, for another kernel.
    word* slot = slot_of(events[event_count - 1].pointee);
    if (*slot) *slot = 1;
    if (call->role == LOADS || event_count >= MOST_EVENTS - 1) consult(0);
    if (!is_judging) pthread_mutex_unlock(&talking);
  }
  errno = errno_before;
  if (data->is_exit && depth && !--depth) count_call(0);
}

// Nothing for success, or else CUPTI's error.
static word subscribe(void) {
  const char* path = getenv("GPUDOCTOR_CUPTI");
  // torch has loaded its own by now, and two copies would fight over the driver.
  void* cupti = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);
  if (!cupti) cupti = dlopen("libcupti.so.12", RTLD_LAZY | RTLD_NOLOAD);
  if (!cupti && !(cupti = dlopen(path, RTLD_LAZY))) return 999;
  int (*name_of)(int, uint32_t, const char**) = dlsym(cupti, "cuptiGetCallbackName");
  int (*start)(void**, void*, void*) = dlsym(cupti, "cuptiSubscribe");
  int (*enable)(uint32_t, void*, int) = dlsym(cupti, "cuptiEnableDomain");
  void* subscriber;
  int error = start(&subscriber, on_call, 0);
  for (uint32_t id = 1; id < MOST_CALLBACKS && !error; id++) {
    const char* name = 0;
    for (word at = name_of(DRIVER_API, id, &name) || !name ? -1 : 0; at < sizeof watched / sizeof *watched; at++) {
      word length = strlen(watched[at].name);
      if (!strncmp(name, watched[at].name, length) && (!name[length] || !strcmp(name + length, "_ptsz")))
        by_callback[id] = &watched[at];
    }
  }
  return error ? error : enable(1, subscriber, DRIVER_API);
}

int InitializeInjection(void) {
  struct sockaddr_un address = {AF_UNIX};
  const char* path = getenv("GPUDOCTOR_VERIFY");
  if (!path || strlen(path) >= sizeof address.sun_path) return 1;
  strcpy(address.sun_path, path);
  connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
  driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (connect(connection, (struct sockaddr*)&address, sizeof address)) return 1;
  own_pid = getpid();
  pthread_mutex_lock(&talking);
  is_ours = 1;
  word hello[3] = {own_pid, (word)arena, subscribe()};
  is_ours = 0;
  transfer(hello, sizeof hello, 1);
  pthread_mutex_unlock(&talking);
  return 1;
}
