// UNDEFINED BEHAVIOUR: the loop ends only by overflowing, so optimised it never ends.
volatile int steps;
int main() { for (int i = 1; i > 0; i += i) steps = steps + 1; return 0; }
