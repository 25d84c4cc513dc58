"""A user's project: learning its compiler calls without building it, and trying what they need."""
