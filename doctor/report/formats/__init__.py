"""One module per --format, with `render(result, verbose) -> str`."""
