"""Examining a machine: probe, try, judge and plan. Every command calls this."""
