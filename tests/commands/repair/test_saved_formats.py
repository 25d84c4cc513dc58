"""What users save with 0.3.0 opens whole. The samples are never edited.

The locks and the change are real output. The record was put together from the verdicts of a real run.
"""

import json
import os
from pathlib import Path

import pytest

from gpudoctor.commands.repair.journal import read_change
from gpudoctor.commands.repair.lock_file import write_lock
from gpudoctor.commands.verify.result import Verification
from gpudoctor.engine.lock import read_lock
from gpudoctor.model.records import from_data, to_data
from support import REPOSITORY

SAVED = REPOSITORY / "tests/saved/0.3.0"


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="a lock is for one processor")
@pytest.mark.parametrize("name", ["toolkit.lock", "replacements.lock"])
def test_a_lock_loses_nothing(name):
    write_lock(Path(name), read_lock(SAVED / name))
    assert Path(name).read_text().splitlines()[1:] == (SAVED / name).read_text().splitlines()[1:]


def test_a_change_of_packages_loses_nothing():
    assert (
        json.loads((SAVED / "change.json").read_text()).items() <= to_data(read_change(SAVED / "change.json")).items()
    )


def test_a_record_of_verify_keeps_its_keys():
    sample = json.loads((SAVED / "verify.json").read_text())
    del sample["schema"], sample["gpudoctor"]
    kept = json.loads(json.dumps(to_data(from_data(Verification, sample, "it"))))
    assert all(old.items() <= new.items() for old, new in zip(sample["kernels"], kept["kernels"], strict=True))
    assert kept.keys() >= sample.keys()
