from gpudoctor import Dense, FunctionCompare

sgd = FunctionCompare("sgd", reference=lambda param, grad, rate: param - rate * grad)

for shape in [(102, 105), (1,), (33,), (257,)]:
    sgd.case([Dense(*shape), Dense(*shape)], [Dense(*shape)], {"rate": 0.1})
sgd.case([Dense(513, edges=True)] * 2, [Dense(513)], {"rate": 0.5})
