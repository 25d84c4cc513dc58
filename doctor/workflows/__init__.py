"""The flow behind each command. Only these go back and forth between trying and judging."""
