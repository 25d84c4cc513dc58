// Whether the host compiler can link at all under some flags.
int main() { return 0; }
