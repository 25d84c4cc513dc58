"""Processes, files, the cache and scratch space."""
