from gpudoctor import Dense, FunctionCompare

peer_copy = FunctionCompare("peer_copy", reference=lambda x: x)

# No byte is 0, which is what the target holds before.
for size in (1, 4099, 2**20 + 1, 2**25):
    data = Dense(size, dtype="uint8", low=1, high=256)
    peer_copy.case([data], [data], places=["gpu"], suite="quick" if size < 2**25 else "full")
