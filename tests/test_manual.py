"""The manual's links lead somewhere, and its output is real."""

import os
import re
import shutil
import subprocess

import pytest

from support import REPOSITORY, needs, needs_gcc_12_2, needs_no_gpu
from support.manual import is_shown_by, shown_in

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)$", page.read_text())
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (page, *link) for page in PAGES for link in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {path}#{anchor}"
    assert {page.name for page in REPOSITORY.glob("docs/*.md")} <= {os.path.basename(path) for _, path, _ in links}


def test_the_manual_is_short_and_has_one_word_for_a_fix():
    pages = [page for page in PAGES if page.name not in ("rules.md", "CHANGELOG.md", "CONTRIBUTING.md")]
    text = "\n".join(page.read_text() for page in pages)
    assert len(text.split()) <= 14_000
    assert not re.findall(r"(?i)\b(cure|remed|precaution)\w*", re.sub(r"(?s)```.*?```|`[^`]*`", "", text))


@pytest.mark.slow
@needs_gcc_12_2
@needs_no_gpu
@needs("nvcc")
@pytest.mark.parametrize("page", [pytest.param("README.md", marks=pytest.mark.toolchains), "docs/walkthrough.md"])
def test_the_output_that_is_shown_is_real(page):
    """test_image.py replays the building of the image."""
    shutil.copytree(REPOSITORY / "examples/broken", "broken", ignore=shutil.ignore_patterns("build"))
    steps = [(command, shown) for command, shown in shown_in(page) if not command.startswith("buildah")]
    for command, shown in steps:
        result = subprocess.run(
            command, shell=True, cwd="broken", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert is_shown_by(shown, result.stdout), f"{command}\n{result.stdout}"
    assert steps
