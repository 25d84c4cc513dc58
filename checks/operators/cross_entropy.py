import numpy as np

from gpudoctor import Dense, FunctionCompare

cross_entropy = FunctionCompare("cross_entropy", reference=lambda x, label: -np.log(x[np.arange(len(x)), label]))

for rows, classes in [(100, 10), (1, 1), (33, 3), (257, 129)]:
    label = Dense(rows, dtype="int32", low=0, high=classes)
    cross_entropy.case([Dense(rows, classes, low=1e-3, high=1), label], [Dense(rows)])
edges = Dense(6, 1, fill=[[0.0], [-0.0], [1.0], [-1.0], [np.inf], [np.nan]])
cross_entropy.case([edges, Dense(6, dtype="int32", fill=0)], [Dense(6)], name="edges")
