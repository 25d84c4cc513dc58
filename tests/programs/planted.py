import numpy as np

from gpudoctor import ADD_TO, ASSIGN_TO, Dense, FunctionCompare, Sparse

FAULTS = (
    "none off-by-one unwritten assigns accumulates past-the-end before-the-start changes-input nan "
    "one-in-a-million infinity-for-nan sparse-indices wild-address hang abort"
)
planted = FunctionCompare("planted", reference=lambda x, fault: 2 * x, modes=[ASSIGN_TO, ADD_TO])
special = {
    "assigns": (Dense(33), Dense(33, mode=ADD_TO)),
    "one-in-a-million": (Dense(10**6), Dense(10**6)),
    "infinity-for-nan": (Dense(33, edges=True), Dense(33)),
    "sparse-indices": (Dense(4, 4), Sparse(4, 4, nnz=16)),
}
for number, name in enumerate(FAULTS.split()):
    x, y = special.get(name, (Dense(33), Dense(33)))
    planted.case([x], [y], {"fault": number}, name=name)
planted.case([Dense(3, fill=np.nan)], [Dense(3)], {"fault": 2}, name="unwritten-where-nan-is-right")
planted.case([Dense(3, dtype="float64")], [Dense(3)], {"fault": 0}, name="wrong-dtype")
planted.case([Dense(3)], [Dense(4)], {"fault": 0}, name="wrong-shape")
planted.case([Dense(257, edges=True)], [Dense(257)], {"fault": 0}, name="after-the-crashes")
