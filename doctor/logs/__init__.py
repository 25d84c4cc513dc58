"""Recognising faults in text that tools printed."""
