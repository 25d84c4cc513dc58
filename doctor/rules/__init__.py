"""Rules: pure tests on facts, which give findings."""
