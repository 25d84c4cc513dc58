"""The readers of ELF files, archives, GPU code and wheels, on generated and on damaged input."""

import io
import os
import struct
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpudoctor.binaries import wheels
from gpudoctor.binaries.elf import read_binary, read_symbols
from gpudoctor.binaries.fatbin import read_gpu_code
from gpudoctor.binaries.symbols import Reference
from gpudoctor.model.errors import UsageError
from support import seeded
from support.binaries import calling, cc, wheel

# Raise it to fuzz.
many = settings(seeded, max_examples=int(os.environ.get("GPUDOCTOR_EXAMPLES", "150")))
FLAGS = {"": 0, "a": 0x100000, "f": 0x200000}
images = st.tuples(st.sampled_from(["sm", "compute"]), st.integers(50, 121), st.sampled_from(list(FLAGS)))
sections = st.lists(st.tuples(st.lists(st.tuples(images, st.binary(max_size=40)), max_size=4), st.integers(0, 20)))
damage = st.tuples(st.lists(st.tuples(st.floats(0, 1), st.binary(min_size=1, max_size=8)), max_size=6), st.floats(0, 4))


def section_of(containers):
    data = b""
    for entries, padding in containers:
        body = b"".join(
            struct.pack("<H2xIQ8xHHI8xQ16x", 1 + (kind == "sm"), 64, len(payload), 0, 8, number, FLAGS[variant])
            + payload
            for (kind, number, variant), payload in entries
        )
        data += struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body + bytes(padding)
    return data


def damaged(data, how):
    """Headers lie at both ends, so that is where most changes fall."""
    changes, kept = how
    data = bytearray(data)
    for where, patch in changes:
        at = int((4 * (where - 0.5) ** 3 + 0.5) * len(data)) if where % 0.01 < 0.005 else int(where**4 * len(data))
        data[at : at + len(patch)] = patch
    return bytes(data[: int(kept * len(data))])


@many
@given(sections)
def test_every_image_is_counted(containers):
    data = section_of(containers)
    code = read_gpu_code(io.BytesIO(data), 0, len(data))
    written = Counter(
        f"{kind}_{number}{variant}" for entries, _ in containers for (kind, number, variant), _ in entries
    )
    assert (code.images, code.is_partial) == (written, False)


@many
@given(sections, st.binary(min_size=1).filter(lambda junk: junk.strip(b"\0")))
def test_what_follows_the_known_layout_is_reported_as_unknown(containers, junk):
    known, data = section_of(containers), section_of(containers) + junk
    code = read_gpu_code(io.BytesIO(data), 0, len(data))
    assert code.is_partial and code.images == read_gpu_code(io.BytesIO(known), 0, len(known)).images


@many
@given(sections, damage)
def test_damaged_gpu_code_never_yields_more_images_than_it_has_room_for(containers, how):
    data = damaged(section_of(containers), how)
    assert sum(read_gpu_code(io.BytesIO(data), 0, len(data)).images.values()) <= len(data) // 64


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    fatbin = ",".join(map(str, section_of([([(("sm", 90, "a"), b".text.k")], 0)])))
    source = f'__attribute__((section(".nv_fatbin"))) char code[] = {{{fatbin}}};' + calling("getpid")
    library = cc(folder / "libk.so", source, "-Wl,-rpath,$ORIGIN,-z,noseparate-code", "-s", "-w")
    subprocess.run(["ar", "rcS", folder / "libk.a", library], check=True)
    assert read_binary(str(folder / "libk.a")).gpu_code.images == {"sm_90a": 1}
    wheel(folder / "k.whl", {"ops/libk.so": library.read_bytes()})
    return {name: (folder / name).read_bytes() for name in ("libk.so", "libk.a", "k.whl")}


@pytest.mark.parametrize("name", ["libk.so", "libk.a", "k.whl"])
@many
@given(how=damage)
def test_a_damaged_file_is_read_or_refused_by_name(samples, name, how):
    Path(name).write_bytes(damaged(samples[name], how))
    try:
        if name == "k.whl":
            wheels.unpack(name, Path("out"))
        else:
            binary = read_binary(name)
            binary.read_gpu_code()
            read_symbols(binary).defines(Reference(b"main"))
    except UsageError as error:
        assert name in str(error)
