"""The records that pass between layers: facts, rules, options and results."""
