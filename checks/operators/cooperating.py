import numpy as np

from gpudoctor import Dense, FunctionCompare

BINS = 256

warp_sum = FunctionCompare("warp_sum", reference=lambda x: x.sum(axis=1))
# Both halves of each value cross between lanes, and the sums are too long for a float64.
for rows, width in [(1, 1), (9, 31), (33, 1025)]:
    warp_sum.case([Dense(rows, width, dtype="int64", low=-(2**52), high=2**52)], [Dense(rows, dtype="int64")])

histogram = FunctionCompare("histogram", reference=lambda x: np.bincount(x, minlength=BINS))
counts = Dense(BINS, dtype="int32")
for size in (1, 257, 100_003):
    histogram.case([Dense(size, dtype="uint8", high=BINS)], [counts])
histogram.case([Dense(100_003, dtype="uint8", fill=7)], [counts], name="one-bin")
