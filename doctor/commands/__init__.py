"""One folder to a command: cli.py reads its options, flow.py does the work, and outline.py puts result.py in words."""
