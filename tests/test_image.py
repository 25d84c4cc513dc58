"""The Dockerfile, built with buildah on a debootstrap base. Run as root with `make test-image`."""

import re
import shutil
import ssl
import subprocess
import sys

import pytest

from support import REPOSITORY, copy_of_the_source, script, toolchains
from support.manual import is_shown_by, shown_in

BASE = "localhost/gpudoctor-test-base"
WITH_GCC_11_4 = "localhost/gpudoctor-test-base-gcc-11.4"


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    storage = tmp_path_factory.mktemp("buildah")

    def run(*arguments):
        command = ["buildah", "--storage-driver=vfs", f"--root={storage}/root", f"--runroot={storage}/run", *arguments]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    run("from", "--name", "base", "scratch").check_returncode()
    run("add", "base", toolchains.debian_root(), "/").check_returncode()
    run("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "base").check_returncode()
    run("commit", "base", BASE).check_returncode()
    compiler = toolchains.host("gcc-11.4.0")
    run("add", "base", compiler.parents[1], compiler.parents[1]).check_returncode()
    run("add", "base", script(storage / "g++-11", f'exec {compiler} "$@"'), "/usr/local/bin/").check_returncode()
    run("commit", "base", WITH_GCC_11_4).check_returncode()
    yield run
    shutil.rmtree(storage)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    source = copy_of_the_source(folder / "source")
    # For Debian 12's Python.
    download = [sys.executable, "-m", "pip", "download", "-q", "--python-version=3.11", "--only-binary=:all:"]
    subprocess.run([*download, "-d", folder, f"{source}[toolkit,cuda13,repair]", "setuptools"], check=True)
    return folder


@pytest.fixture
def build(buildah, wheels):
    def run(context=REPOSITORY, *more, **given):
        arguments = {"BASE": BASE, "PIP_FIND_LINKS": "/wheels", "PIP_NO_INDEX": "1", **given}
        options = ["--isolation=chroot", "--pull-never", "--format=docker", f"--volume={wheels}:/wheels:ro", "-t=built"]
        return buildah("bud", *options, *more, *(f"--build-arg={k}={v}" for k, v in arguments.items()), context)

    return run


@pytest.mark.image
@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ({"GCC_VERSION": 11, "BASE": WITH_GCC_11_4}, "Release"),
        # Debian 12's g++-11 is 11.3, which has the same bug as its 12.2.
        ({"GCC_VERSION": 11, "FIX": "true"}, "Release, with a fix for gcc-store-merging"),
        ({"GCC_VERSION": 12}, "Debug, forced by gcc-store-merging"),
        ({"GCC_VERSION": 11, "BASE": WITH_GCC_11_4, "POLICY": "conservative"}, "Debug, forced by gcc-release-segfault"),
    ],
)
def test_the_image_builds_under_the_plan(build, buildah, arguments, verdict):
    result = build(**arguments)
    assert result.returncode == 0, result.stdout[-5000:]
    # The cures of rare miscompiles may follow.
    assert re.search(rf"Build type: {verdict}(, gcc-[\w-]+)*\n", result.stdout), result.stdout[-5000:]
    assert f"Example build type: {verdict.split(',')[0]}\n" in result.stdout
    assert "host: right" in result.stdout
    assert "No fault was found" in result.stdout.partition("RUN gpudoctor inspect")[2]
    assert "built, and not run" in result.stdout
    command = buildah("inspect", "--type=image", "--format={{.OCIv1.Config.Cmd}}", "built").stdout
    assert "[gpudoctor test --build-type auto --require-gpu]" in command


@pytest.mark.image
@pytest.mark.parametrize(
    ("arguments", "rule"),
    [({"CUDAARCHS": 70}, "arch-unsupported"), ({"CUDAARCHS": "90-real", "GPU": "8.6"}, "no-kernel-image")],
)
def test_a_build_that_cannot_work_stops_the_image_at_the_hook(build, arguments, rule):
    result = build(**arguments)
    assert result.returncode != 0
    assert f"error[{rule}]" in result.stdout
    assert 'STEP "RUN gpudoctor check .' in result.stdout
    assert "Example build type" not in result.stdout


@pytest.mark.image
def test_the_walk_through_ends_in_the_image_that_it_shows(build, tmp_path):
    clone, (*steps, (command, shown)) = copy_of_the_source(tmp_path / "clone"), shown_in("docs/walkthrough.md")
    for edit in (step for step, _ in steps if step.startswith("sed")):
        subprocess.run(edit, shell=True, cwd=clone / "examples/broken", check=True)
    result = build(clone, **dict(word.split("=") for word in command.split() if "=" in word))
    assert result.returncode == 0 and is_shown_by(shown, result.stdout), result.stdout[-5000:]


@pytest.mark.image
def test_an_image_gets_its_whole_toolchain_from_repair(build):
    # The machine's own certificates, for a proxy or a mirror.
    trusting = f"--volume={ssl.get_default_verify_paths().cafile}:/trusted.crt:ro"
    result = build(REPOSITORY, "--file=examples/repaired.Dockerfile", trusting, SSL_CERT_FILE="/trusted.crt")
    assert result.returncode == 0, result.stdout[-5000:]
    assert all(words in result.stdout for words in ("gcc 13", "checksum 12345678: right", "No fault was found"))


@pytest.mark.skipif(not shutil.which("hadolint", path=f"{sys.prefix}/bin"), reason="needs the dev extra")
def test_hadolint_is_quiet():
    result = subprocess.run(
        ["hadolint", REPOSITORY / "Dockerfile", REPOSITORY / "examples/repaired.Dockerfile"],
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout) == (0, "")
