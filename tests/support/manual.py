"""The commands that the manual shows, with their output."""

import re

from support import REPOSITORY


def shown_in(page):
    """Each `$ command` of a page's console blocks, and the lines below it."""
    blocks = re.findall(r"(?ms)^```console\n(.*?)^```", (REPOSITORY / page).read_text())
    return [pair for block in blocks for pair in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block)]


def is_shown_by(shown, output):
    """`...` stands for any lines, or within a line for any part of it."""
    lines = [
        "(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in shown.splitlines()
    ]
    return re.fullmatch("".join(lines), output) is not None
