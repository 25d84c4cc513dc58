"""The flow behind `fleet`: ask many nodes, or read their saved reports, and compare."""
