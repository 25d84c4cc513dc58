from itertools import product

from gpudoctor import Dense, FunctionCompare, Sequence, SequenceIds

PLACES = ("cpu", "pinned", "gpu")

onto_itself = FunctionCompare("tensor_copy", reference=lambda x, **config: x)


def add_case(shape: tuple[int, ...], source: str, target: str, stream: int) -> None:
    onto_itself.case(
        [Dense(*shape, low=-1000, high=1000)],
        [Dense(*shape)],
        {"source": PLACES.index(source), "target": PLACES.index(target), "stream": stream},
        name=f"{'x'.join(map(str, shape))},{source}-to-{target},{'stream' if stream else 'sync'}",
        places=["cpu"] if source == target == "cpu" else ["gpu"],
        exact=True,
    )


for source, target, stream in product(PLACES, PLACES, (0, 1)):
    add_case((3, 4, 5), source, target, stream)
# Long enough in flight that reading it without a wait finds it unfinished.
add_case((2**21,), "gpu", "pinned", 1)

with_offsets = FunctionCompare("tensor_copy", kernel="tensor_copy_sequence", reference=lambda sequence: sequence)
with_offsets.case(
    [Sequence(2, 2, offsets=[0, 1, 2], dtype="float16")],
    [Dense(2, 2, dtype="float16"), SequenceIds(2, sequences=2)],
    places=["gpu"],
    exact=True,
)
