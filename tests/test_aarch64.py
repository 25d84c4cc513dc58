"""Debian's arm64 Python and g++, and NVIDIA's aarch64 nvcc, under qemu. Run with `make test-aarch64`."""

import shutil
import subprocess
import sys

import pytest

from support import Run, copy_of_the_source, toolchains

pytestmark = pytest.mark.aarch64
# The namespace has a binfmt_misc of its own from Linux 6.7 on, so the machine's is not changed.
ENTER = """
root=$1 work=$2; shift 2
mount -t binfmt_misc none "$work/binfmt"
cat /usr/lib/binfmt.d/qemu-aarch64.conf > "$work/binfmt/register"
mount --rbind /dev "$root/dev"
mount --rbind /proc "$root/proc"
mount --bind "$work" "$root/tmp"
exec chroot "$root" /usr/bin/env -i PATH=/usr/bin:/bin PYTHONPATH=/tmp/site HOME=/tmp python3 -m gpudoctor "$@"
"""


@pytest.fixture(scope="module")
def on_aarch64(tmp_path_factory):
    assert shutil.which("qemu-aarch64-static"), "apt install qemu-user-static"
    root, work = toolchains.arm64_root(), tmp_path_factory.mktemp("aarch64")
    (work / "binfmt").mkdir()
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", work, copy_of_the_source(work / "source")], check=True)
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_27", "_2_28")]
    for_debian = ["--python-version=3.11", "--only-binary=:all:", *platforms, "--target", work / "site"]
    subprocess.run([*pip, "install", *for_debian, f"{next(work.glob('*.whl'))}[toolkit]"], check=True)

    def run(*arguments):
        command = [
            "unshare",
            "-Urm",
            "sh",
            "-ec",
            ENTER,
            "sh",
            root,
            work,
            *arguments,
            "--format=json",
            "--timeout=900",
        ]
        return Run(subprocess.run(command, capture_output=True, text=True))

    return run


def test_check_finds_the_miscompile_and_its_cure(on_aarch64):
    run = on_aarch64("check")
    assert (run.code, run.problems, run.plan["build_type"]) == (0, ["gcc-store-merging"], "Debug"), run
    facts = run.json["facts"]
    assert (facts["system"]["machine"], facts["toolkit"]["version"][:4]) == ("aarch64", "13.0")
    assert {"stdlib", "heavy", "ieee"} <= {each["trial"] for each in facts["trials"] if each["status"] == "passed"}
    assert run.finding("gcc-store-merging")["remedies"][0]["verified"]


def test_the_operators_pass_in_release_on_the_cpu(on_aarch64):
    run = on_aarch64("test", "--cpu-only", "--fix")
    assert (run.code, run.plan["build_type"]) == (0, "Release"), run
    assert sum(case["status"] == "passed" for case in run.json["cases"]) > 100
