"""Files are written whole, or not at all."""

import errno
import os
from pathlib import Path

import pytest

from gpudoctor.model.errors import UsageError
from gpudoctor.system.files import write_whole


def test_a_file_is_written_whole_through_a_link_and_keeps_its_mode(tmp_path, monkeypatch):
    target, link = tmp_path / "files/real", tmp_path / "files/link"
    target.parent.mkdir()
    link.symlink_to("real")
    write_whole(link, b"one")
    target.chmod(0o640)
    write_whole(link, b"two")
    assert (link.is_symlink(), target.read_bytes(), target.stat().st_mode & 0o777) == (True, b"two", 0o640)

    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fchmod", full)
    with pytest.raises(UsageError, match="link: No space left"):
        write_whole(link, b"three")
    assert (target.read_bytes(), sorted(os.listdir(target.parent))) == (b"two", ["link", "real"])


def test_an_open_file_or_a_pipe_is_written_to_and_not_replaced(tmp_path):
    with (tmp_path / "out").open("ab", buffering=0) as file:
        file.write(b"report ")
        write_whole(Path(f"/dev/fd/{file.fileno()}"), b"xml")
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole(tmp_path / "pipe", b"xml")
        assert (reader.read(), (tmp_path / "out").read_bytes()) == (b"xml", b"report xml")
