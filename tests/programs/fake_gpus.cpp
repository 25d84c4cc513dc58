// With fake_driver.cpp, a driver and an NVML. Of three GPUs, the first has gone, the second is well and the third sick.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const int kNotSupported = 3, kGpuIsLost = 15;

extern "C" {
int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* device, int index) { return *device = index, 0; }
int cuDeviceGetName(char* name, int size, int) { return snprintf(name, size, "A10"), 0; }
int cuDeviceGetPCIBusId(char* bus, int size, int device) { return snprintf(bus, size, "0000:0%d:00.0", device + 1), 0; }
int cuDeviceGetUuid(char* uuid, int device) { return memset(uuid, device, 16), 0; }
int cuDeviceGetAttribute(int* value, int which, int) { return *value = which == 75 ? 8 : which == 76 ? 6 : 0, 0; }

int nvmlInitWithFlags(unsigned) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 3, 0; }
int nvmlSystemGetDriverVersion(char* version, unsigned size) { return snprintf(version, size, "580.1"), 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long* gpu) { return *gpu = index, index ? 0 : kGpuIsLost; }
int nvmlDeviceGetPciInfo_v3(long gpu, char* info) { return sprintf(info + 36, "00000000:0%ld:00.0", gpu), 0; }
int nvmlDeviceGetMemoryInfo(long, void*) { return kNotSupported; }
int nvmlDeviceGetTotalEccErrors(long gpu, int uncorrected, int for_life, long* count) {
  return *count = !uncorrected || for_life ? 99 : gpu == 2 ? 5 : 0, 0;
}
int nvmlDeviceGetRemappedRows(long gpu, unsigned* corrected, unsigned* uncorrected, unsigned* pending, unsigned* failed) {
  if (getenv("BEFORE_AMPERE")) return kNotSupported;
  return *corrected = *uncorrected = 1, *pending = *failed = gpu == 2, 0;
}
int nvmlDeviceGetRetiredPagesPendingStatus(long gpu, int* pending) {
  return *pending = gpu == 2, getenv("BEFORE_AMPERE") ? 0 : kNotSupported;
}
int nvmlDeviceGetRetiredPages(long gpu, int cause, unsigned* count, long*) {
  return *count = gpu == 2 ? 30 + cause : 2, getenv("BEFORE_AMPERE") ? 0 : kNotSupported;
}
// The one that is well is at its cap on power, and changing its clocks.
int nvmlDeviceGetCurrentClocksThrottleReasons(long gpu, long* reasons) { return *reasons = gpu == 2 ? 0x48 : 0x0c, 0; }
}
