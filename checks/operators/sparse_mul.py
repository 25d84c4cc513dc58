from itertools import product

from gpudoctor import ADD_TO, ASSIGN_TO, Dense, FunctionCompare, Sparse

sparse_mul = FunctionCompare("sparse_mul", reference=lambda a, b: a @ b, modes=[ASSIGN_TO, ADD_TO])

# With fewer entries than rows or columns, some of those are empty.
SIZES = [(33, 20, 37, 15), (33, 20, 37, 300), (1, 1, 1, 1), (5, 4, 3, 0), (257, 60, 129, 2000)]
for (m, k, n, nnz), mode in product(SIZES, sparse_mul.modes):
    quick = nnz == 15 or (nnz == 300 and mode is ADD_TO)
    cases: dict[str, tuple[Dense | Sparse, ...]] = {
        "csr*dense": (Sparse(m, k, nnz=nnz), Dense(k, n), Dense(m, n, mode=mode)),
        "dense*csr": (Dense(m, k), Sparse(k, n, nnz=nnz), Dense(m, n, mode=mode)),
        "dense*csc": (Dense(m, k), Sparse(k, n, nnz=nnz, format="csc"), Dense(m, n, mode=mode)),
        "into-csr": (Dense(m, k), Dense(k, n), Sparse(m, n, nnz=nnz, mode=mode)),
        "into-csc": (Dense(m, k), Dense(k, n), Sparse(m, n, nnz=nnz, format="csc", mode=mode)),
    }
    for kind, (a, b, c) in cases.items():
        name = f"{kind},{m}x{k}x{n},nnz={nnz}" + ",accumulate" * (mode is ADD_TO)
        sparse_mul.case([a, b], [c], name=name, suite="quick" if quick else "full")
