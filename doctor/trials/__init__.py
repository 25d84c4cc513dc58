"""Trials: small real programs, built and run with the user's toolchain."""

# A context with one work queue is made and ended in half the time. It serves any program that uses one stream.
ONE_QUEUE = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
