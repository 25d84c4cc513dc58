"""Random programs without undefined behaviour, and finding those that a compiler gets wrong."""
