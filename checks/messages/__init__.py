"""What tools print for each fault. Each module's `MESSAGES` goes from a rule's id to its signatures.

An error whose name the catalogue can look up needs no entry here: logs/shapes.py has those.
"""
