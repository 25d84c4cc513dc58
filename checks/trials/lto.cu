// The least that makes nvlink optimise device code.
__global__ void store(int* value) { *value = 1; }

int main() { return 0; }
