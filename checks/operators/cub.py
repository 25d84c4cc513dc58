import numpy as np

from gpudoctor import Dense, FunctionCompare

scan = FunctionCompare("cub_scan", reference=lambda x: np.cumsum(x))
sort = FunctionCompare("cub_sort", reference=lambda x: np.sort(x))

# CUB has other kernels for what fits one block.
for size in (1, 1000, 1_000_003):
    scan.case([Dense(size, dtype="int32")], [Dense(size, dtype="int32")], places=["gpu"], suite="full")
    sort.case([Dense(size)], [Dense(size)], exact=True, places=["gpu"], suite="full")
