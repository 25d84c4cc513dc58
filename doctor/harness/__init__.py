"""The operator harness: declares cases, builds kernels, runs them in workers and compares."""
