"""Probes: what is installed, and where. They see, and do not judge."""
