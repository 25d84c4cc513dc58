"""One module for each command. It reads the options, calls a workflow, prints, and exits."""
