// FLAG SEMANTICS: NDEBUG removes an assertion that does the work.
#include <cassert>
int ready;
bool start() { return ready = 1; }
int main() { assert(start()); return !ready; }
