// Right kernels that reach memory or code by other ways than a pointer argument. What it prints never changes.
#include <cstdio>
#include <new>

constexpr int N = 32;
#define I threadIdx.x

struct Rows { int* row[64]; };
template <int Which> __global__ void indexed(int n, Rows all) { all.row[blockIdx.x][I] += n; }

__device__ int buffer[N], *current = buffer;
__global__ void through_a_variable() { current[I] += I; }
__global__ void by_name_and_through_a_variable(int* out) { current[I] += 7, out[I] = buffer[I]; }
__global__ void by_name_and_through_an_argument(int* alias, int* out) { alias[I] += 7, out[I] = buffer[I]; }
__global__ void keeps_an_address(int** out) { out[I] = buffer + I; }

template <int Which> __global__ void adds_through(int** cells) { *cells[I] += 1; }
__global__ void reads(int** cells, int* out) { out[I] = *cells[I]; }

__device__ int* on_the_heap[N];
__global__ void allocates(int** cells) { cells[I] = on_the_heap[I] = new int(I); }
__global__ void adds_on_the_heap() { *on_the_heap[I] += 1; }

__device__ int calls[N];
struct Shape { __device__ virtual int area(int) = 0; };
struct Square : Shape { __device__ int area(int side) override { return side * side + ++calls[I]; } };
struct Strip : Shape { __device__ int area(int side) override { return side + buffer[I]; } };
__global__ void makes(Shape** shapes, long* room) { shapes[I] = I % 2 ? (Shape*)new (room + I) Square : new (room + I) Strip; }
__global__ void calls_virtually(Shape** shapes, int* out) { out[I] = shapes[I]->area(I); }

__device__ int scaled(int x) { return x * buffer[I]; }
__device__ int (*operation)(int) = scaled;
__global__ void calls_a_pointer(int (*function)(int), int* out) { out[I] = function(I); }

__device__ int depth(const int* x, int d) {
  if (!d) return 0;
  int a = d * 3, b = d + 5, c = d ^ 9, e = d << 2;
  asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(e));
  int below = depth(x, d - 1);
  return x[below & 31] + a + b * below + c + e * below;
}
__global__ void recurses(const int* x, int* out, int levels) { out[I] = depth(x, levels); }

__global__ void twice(int* x) { x[I] += 1; }

template <class T = int> T* zeros() {
  T* x;
  cudaMalloc(&x, N * sizeof *x);
  cudaMemset(x, 0, N * sizeof *x);
  return x;
}
void show(const char* what, const int* x) {
  int values[N];
  if (cudaDeviceSynchronize() || cudaMemcpy(values, x, sizeof values, cudaMemcpyDefault)) exit(2);
  unsigned sum = 0;
  for (int value : values) sum = sum * 31 + value;
  printf("%s %x\n", what, sum);
}

int main() {
  int *out = zeros(), *pinned, *managed, *alias, (*function)(int);
  cudaMallocHost(&pinned, N * sizeof(int)), cudaMallocManaged(&managed, N * sizeof(int));
  for (int i = 0; i < N; i++) pinned[i] = managed[i] = i;
  indexed<1><<<2, N>>>(3, {out, zeros()});
  indexed<2><<<2, N>>>(3, {out, pinned});
  indexed<3><<<2, N>>>(3, {out, managed});
  show("indexed", out), show("pinned", pinned), show("managed", managed);

  cudaGetSymbolAddress((void**)&alias, buffer);
  through_a_variable<<<1, N>>>(), show("variable", alias);
  by_name_and_through_a_variable<<<1, N>>>(out), show("both ways", out);
  by_name_and_through_an_argument<<<1, N>>>(alias, out), show("argument", out), show("variable", alias);
  int** cells = zeros<int*>();
  keeps_an_address<<<1, N>>>(cells), adds_through<1><<<1, N>>>(cells), show("by its address", alias);
  allocates<<<1, N>>>(cells), adds_through<2><<<1, N>>>(cells), adds_on_the_heap<<<1, N>>>();
  reads<<<1, N>>>(cells, out), show("heap", out);

  Shape** shapes = zeros<Shape*>();
  makes<<<1, N>>>(shapes, zeros<long>());
  for (int i = 0; i < 2; i++) calls_virtually<<<1, N>>>(shapes, out), show("virtual", out);
  cudaMemcpyFromSymbol(&function, operation, sizeof function);
  calls_a_pointer<<<1, N>>>(function, out), show("pointer", out);

  // Its frames fit the default stack only when they are optimised.
  recurses<<<1, N>>>(zeros(), out, 23), show("recursion", out);

  twice<<<1, N>>>(out), twice<<<1, N>>>(managed);
  show("twice", out), show("managed", managed);
}
