#include <cuda_runtime.h>

#include <cstring>

__global__ void AddSquares(int* sum) { atomicAdd(sum, static_cast<int>(threadIdx.x * threadIdx.x)); }

// Returns null, or CUDA's own words for what went wrong. `device` has room for 256 bytes.
extern "C" const char* sum_of_squares(int count, int* sum, char* device) {
  int* on_device = nullptr;
  cudaDeviceProp properties;
  cudaError_t status = cudaGetDeviceProperties(&properties, 0);
  if (status == cudaSuccess) status = cudaMalloc(&on_device, sizeof(int));
  if (status == cudaSuccess) status = cudaMemset(on_device, 0, sizeof(int));
  if (status == cudaSuccess) {
    AddSquares<<<1, count>>>(on_device);
    status = cudaGetLastError();
  }
  if (status == cudaSuccess) status = cudaMemcpy(sum, on_device, sizeof(int), cudaMemcpyDeviceToHost);
  if (status != cudaSuccess) return cudaGetErrorString(status);
  std::memcpy(device, properties.name, 256);
  cudaFree(on_device);
  return nullptr;
}
