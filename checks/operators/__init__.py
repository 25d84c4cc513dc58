"""The bundled operator tests: one .cu and one .py each, written on the public API."""
