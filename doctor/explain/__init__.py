"""Finding the root cause in a log."""
