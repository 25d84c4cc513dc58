"""The operator tests in a node's report. They are most of it, and the same to the letter on most nodes."""

import json
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

_KEY = '"cases": '


class Cases(NamedTuple):
    """What the comparison needs of them."""

    bad: list[dict[str, Any]]
    # "cpu", "gpu0" and so on; or "gpu" where a case does not say which.
    passed_on: frozenset[str]
    # By a GPU's index, a line of JSON with each case's id, input digest and digest.
    digests: dict[int, str]

    @property
    def gpus_tested(self) -> int:
        """On how many GPUs a case passed."""
        numbered = self.passed_on - {"cpu", "gpu"}
        return len(numbered) if numbered else int("gpu" in self.passed_on)


# The last few that were parsed, each with its text.
_recent: deque[tuple[str, Cases]] = deque(maxlen=8)


def parse_report(text: str) -> tuple[Any, Cases]:
    """The document and its cases. A text of cases that was seen lately is not parsed again."""
    start = text.find(f"{_KEY}[") + len(_KEY)
    if start < len(_KEY):
        data = json.loads(text)
        return data, _summarise(data.get("cases") or ())
    known = next((entry for entry in _recent if text.startswith(entry[0], start)), None)
    if known is None:
        cases, end = json.JSONDecoder().raw_decode(text, start)
        _recent.appendleft(known := (text[start:end], _summarise(cases)))
    return json.loads(f"{text[:start]}[]{text[start + len(known[0]) :]}"), known[1]


def digests_by_question(digests: str) -> dict[str, str]:
    """A question is a case's id and the digest of its inputs, with a tab between them."""
    return dict(entry.rsplit("\t", 1) for entry in json.loads(digests))


def _summarise(cases: Sequence[dict[str, Any]]) -> Cases:
    by_device: dict[int, list[str]] = defaultdict(list)
    for case in cases:
        if case["place"] == "gpu" and case.get("digest"):
            by_device[case["device"]].append("\t".join((case["case"], case["input_digest"], case["digest"])))
    return Cases(
        bad=[case for case in cases if case["status"] not in ("passed", "skipped")],
        passed_on=frozenset(_where(case) for case in cases if case["status"] == "passed"),
        digests={device: json.dumps(entries) for device, entries in by_device.items()},
    )


def _where(case: dict[str, Any]) -> str:
    # The first release has the index only at the end of the id, and only with several GPUs.
    return str(case["id"].rpartition("/")[2] if case.get("device") is None else f"gpu{case['device']}")
