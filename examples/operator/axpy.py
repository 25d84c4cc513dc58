from gpudoctor import ADD_TO, ASSIGN_TO, Dense, FunctionCompare

axpy = FunctionCompare("axpy", reference=lambda x, y, alpha: alpha * x + y, modes=[ASSIGN_TO, ADD_TO])

for size in (1, 33, 1025):
    axpy.case(inputs=[Dense(size), Dense(size)], outputs=[Dense(size)], config={"alpha": 2.5})
axpy.case(inputs=[Dense(257), Dense(257)], outputs=[Dense(257, mode=ADD_TO)], config={"alpha": -1})


def test_axpy():
    axpy.run()
