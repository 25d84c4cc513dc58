"""Trials: small real programs, built and run with the user's toolchain."""
