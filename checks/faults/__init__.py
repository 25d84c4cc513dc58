"""Telling which of several rules a missing name or a binary shows."""
