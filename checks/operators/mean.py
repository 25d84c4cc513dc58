from gpudoctor import Dense, FunctionCompare

mean = FunctionCompare("mean", reference=lambda x: x.mean())

# The kernels sum in double, so the tolerance can be tight enough to notice one lost element.
for shape in [(1,), (33,), (255,), (257,), (32, 784), (100_003,)]:
    mean.case([Dense(*shape)], [Dense(1)], atol=1e-9)
mean.case([Dense(65, edges=True)], [Dense(1)])
mean.case([Dense(8_000_009)], [Dense(1)], atol=1e-9, suite="full")
