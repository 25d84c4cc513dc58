"""Seeing the compiler calls of a running build, and giving it the plan."""
