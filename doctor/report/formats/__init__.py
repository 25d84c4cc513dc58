"""One module per --format, with `render(result, verbose, stream=None) -> str`."""
