"""What compilers' command lines, architectures and versions mean. Nothing here reads the machine."""
