"""Reporters: results as text. Each output format is one module."""
