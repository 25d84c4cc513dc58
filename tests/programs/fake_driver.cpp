// A libcuda.so.1 that misbehaves as FAKE_DRIVER says: it crashes, hangs, or fails cuInit with that number.
// It is read from the environment, unless it is defined as a macro.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef FAKE_DRIVER
#define FAKE_DRIVER getenv("FAKE_DRIVER")
#endif

__attribute__((constructor)) static void on_load() {
  if (!strcmp(FAKE_DRIVER, "crash")) raise(SIGSEGV);
  while (!strcmp(FAKE_DRIVER, "hang")) pause();
}

extern "C" int cuDriverGetVersion(int* version) { *version = 13000; return 0; }
extern "C" int cuInit(unsigned) { return atoi(FAKE_DRIVER); }
