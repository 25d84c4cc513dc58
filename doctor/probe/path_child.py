"""Run as a script by another environment's interpreter, to learn where it imports from."""

import json
import sys

if __name__ == "__main__":
    print("\ngpudoctor:" + json.dumps({"path": sys.path}))
