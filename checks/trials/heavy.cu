// Headers that only some projects include, and that nvcc's front end is known to trip over.
// The device pass has the same front end as the host pass, so parsing them there too would only double the time.
#if !defined(__CUDA_ARCH__) && __cplusplus >= 201103L
#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <tuple>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

long use_them() {
  static std::mutex lock;
  std::lock_guard<std::mutex> held(lock);
  std::seed_seq seeds{1, 2, 3};
  std::shared_ptr<std::mt19937> engine = std::make_shared<std::mt19937>(seeds);
  std::chrono::milliseconds wait(std::uniform_int_distribution<int>(1, 9)(*engine));
  return std::chrono::duration_cast<std::chrono::microseconds>(wait).count();
}
#endif
