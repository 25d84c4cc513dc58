"""The flow behind `fuzz`."""
