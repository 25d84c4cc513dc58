from gpudoctor import ADD_TO, ASSIGN_TO, Dense, FunctionCompare

add = FunctionCompare("add", reference=lambda x, y: x + y, modes=[ASSIGN_TO, ADD_TO])

for shape in [(102, 105), (1,), (31,), (33,), (257,), (2, 3, 5, 7)]:
    add.case([Dense(*shape), Dense(*shape)], [Dense(*shape)])
for dtype in ("float64", "int32"):
    add.case([Dense(102, 105, dtype=dtype)] * 2, [Dense(102, 105, dtype=dtype)])
for dtype in ("float32", "float64"):
    add.case([Dense(1025, dtype=dtype, edges=True)] * 2, [Dense(1025, dtype=dtype)])
add.case([Dense(102, 105)] * 2, [Dense(102, 105, mode=ADD_TO)])
add.case([Dense(4_000_037)] * 2, [Dense(4_000_037)], suite="full")
