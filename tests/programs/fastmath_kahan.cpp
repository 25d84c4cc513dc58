// FLAG SEMANTICS: reassociation cancels the compensation term.
volatile float big = 1e8f, small = 1.0f;
int main() { float a = big, b = small; float sum = a + b; float lost = b - (sum - a); return !(lost > 0.5f); }
