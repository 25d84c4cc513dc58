"""Finding why a program works in Debug and fails in Release."""
