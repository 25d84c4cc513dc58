"""Run as a script by another environment's interpreter, to learn what it is and where it imports from."""

import json
import sys

if __name__ == "__main__":
    version = ".".join(map(str, sys.version_info[:2]))
    print("\ngpudoctor:" + json.dumps({"path": sys.path, "executable": sys.executable, "version": version}))
