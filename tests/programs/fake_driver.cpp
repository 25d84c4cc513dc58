// A libcuda.so.1 that misbehaves as FAKE_DRIVER says: it crashes, hangs, or fails cuInit with that number.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((constructor)) static void on_load() {
  if (!strcmp(getenv("FAKE_DRIVER"), "crash")) raise(SIGSEGV);
  while (!strcmp(getenv("FAKE_DRIVER"), "hang")) pause();
}

extern "C" int cuDriverGetVersion(int* version) { *version = 13000; return 0; }
extern "C" int cuInit(unsigned) { return atoi(getenv("FAKE_DRIVER")); }
