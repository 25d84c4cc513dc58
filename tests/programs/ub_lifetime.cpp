// UNDEFINED BEHAVIOUR: a member is expected to keep what its storage held before the constructor ran.
#include <cstring>
#include <new>
struct Counter { int hits; Counter() {} };
__attribute__((noinline)) Counter* make(void* storage) { std::memset(storage, 0, sizeof(Counter)); return new (storage) Counter; }
int main() { alignas(Counter) unsigned char storage[sizeof(Counter)]; void* volatile p = storage; std::memset(p, 7, sizeof storage); return make(p)->hits != 0; }
