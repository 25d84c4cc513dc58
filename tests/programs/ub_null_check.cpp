// UNDEFINED BEHAVIOUR: a null pointer is passed where none may be, so the later check for it is deleted.
#include <cstring>
char* volatile nothing = nullptr;
volatile unsigned long length = 0;
char buffer[4];
int main() { char* p = nothing; std::memcpy(buffer, p, length); return p == nullptr ? 0 : 1; }
