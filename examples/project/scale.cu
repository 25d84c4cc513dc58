__global__ void scale(float* value, float factor) { *value *= factor; }

// Returns false where there is no GPU, as during an image build.
bool scale_on_gpu(float* value, float factor) {
  float* copy;
  if (cudaMalloc(&copy, sizeof *value) != cudaSuccess) return false;
  cudaMemcpy(copy, value, sizeof *value, cudaMemcpyHostToDevice);
  scale<<<1, 1>>>(copy, factor);
  cudaMemcpy(value, copy, sizeof *value, cudaMemcpyDeviceToHost);
  cudaFree(copy);
  return true;
}
