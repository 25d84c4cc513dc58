from gpudoctor import Dense, FunctionCompare

tensor_core = FunctionCompare("tensor_core", reference=lambda a, b: a @ b)

for dtype, min_arch in [("float16", 70), ("bfloat16", 80)]:
    for m, k, n in [(16, 16, 16), (48, 80, 32), (256, 1024, 512)]:
        tensor_core.case(
            [Dense(m, k, dtype=dtype), Dense(k, n, dtype=dtype)],
            [Dense(m, n)],
            # The products are exact in float32, but tensor cores truncate each sum.
            atol=1e-6 * k,
            places=["gpu"],
            min_arch=min_arch,
            suite="quick" if k < 1024 else "full",
        )
