#pragma once
#include <gpudoctor.h>

// The s for which offsets[s] <= position < offsets[s + 1]. Segments may be empty.
GD_HOST_DEVICE inline int64_t segment_of(int64_t position, const int32_t* offsets, int64_t segments) {
  int64_t low = 0, high = segments - 1;
  while (low < high) {
    const int64_t middle = (low + high + 1) / 2;
    if (offsets[middle] <= position) low = middle;
    else high = middle - 1;
  }
  return low;
}
