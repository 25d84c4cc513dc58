"""The command line."""

import time

# --deadline counts from here, before the imports that are slow on a network's file system.
STARTED = time.monotonic()
