from gpudoctor import Dense, FunctionCompare

rowwise_add = FunctionCompare("rowwise_add", reference=lambda x, bias: x + bias)

for rows, width in [(32, 784), (1, 1), (33, 1), (3, 257)]:
    rowwise_add.case([Dense(rows, width), Dense(width)], [Dense(rows, width)])
rowwise_add.case([Dense(31, 33, edges=True), Dense(33, edges=True)], [Dense(31, 33)])
