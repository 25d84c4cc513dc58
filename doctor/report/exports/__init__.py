"""One module per `env --format`, with `render(report, variables) -> str`. On an error, `variables` is None."""
