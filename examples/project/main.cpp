// Correct code that gcc 12.2 gets wrong in a plain Release build.
#include <cstdio>

bool scale_on_gpu(float* value, float factor);

struct Label { char text[16]; };
struct Job { unsigned kind : 3, priority : 8, id : 21; Label label; unsigned checksum; };

void describe(Job* job) {
  job->priority = 200;
  job->id = 7;
  job->label = Label{"scale-the-input"};
  job->checksum = 0x12345678u;
}

int main() {
  Job job = {};
  void (*volatile call)(Job*) = describe;
  call(&job);
  float value = 21;
  const bool ran = scale_on_gpu(&value, 2);
  const bool host_right = job.checksum == 0x12345678u, gpu_right = !ran || value == 42;
  std::printf("host: %s, GPU: %s\n", host_right ? "right" : "WRONG", !ran ? "none" : gpu_right ? "right" : "WRONG");
  return host_right && gpu_right ? 0 : 1;
}
