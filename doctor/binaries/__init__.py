"""Reading executables, libraries, wheels and Python environments. Nothing here loads or imports them."""
