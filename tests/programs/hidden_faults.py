from gpudoctor import Dense, FunctionCompare

FAULTS = ("none", "no-barrier", "reads-past-input", "reads-unset", "divergent-barrier", "overflows")
product = FunctionCompare("product", reference=lambda a, b, fault: a @ b)
for number, name in [*enumerate(FAULTS), (0, "after-the-faults")]:
    product.case([Dense(10, 10)] * 2, [Dense(10, 10)], {"fault": number}, name=name)
