"""The architectures to build for."""

from collections.abc import Sequence
from dataclasses import replace

from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Coverage, Facts
from gpudoctor.toolchain import gencode
from gpudoctor.toolchain.archs import KEYWORDS, Arch, covers, merge, parse_arch
from gpudoctor.toolchain.call import CompilerCall


def requested(facts: Facts) -> tuple[Arch, ...]:
    """What the user asked for, with keywords spelled out. The toolkit may lack some of it."""
    words, plain = facts.request.archs, _plain_archs(facts)
    archs = [parse_arch(word) for word in words if word not in KEYWORDS]
    if "native" in words:
        archs += [Arch(gpu.capability, ptx=False) for gpu in facts.gpus]
    for keyword in {"all", "all-major"}.intersection(words):
        archs += _spelled_out(keyword, plain)
    return merge(archs)


def targets(facts: Facts) -> tuple[Arch, ...]:
    """What is built: the part of the request that the toolkit has, or a default that it has."""
    plain = _plain_archs(facts)
    if facts.request.archs:
        return tuple(arch for arch in requested(facts) if not plain or arch.name in facts.toolkit.archs)
    if not plain:
        return merge(Arch(gpu.capability) for gpu in facts.gpus) if facts.toolkit.version else ()
    nearest = [max((number for number in plain if number <= gpu.capability), default=0) for gpu in facts.gpus]
    # With no GPU to go by: the oldest architecture that has half arithmetic, whose PTX serves every later one.
    fallback = next((number for number in plain if number >= 60), plain[-1])
    return merge(Arch(number) for number in [number for number in nearest if number] or [fallback])


def final_archs(facts: Facts) -> tuple[Arch, ...]:
    """What the project builds, where one was examined, and else the plan's."""
    return tuple(map(parse_arch, facts.project.archs)) if facts.project else targets(facts)


def built_by(call: CompilerCall, facts: Facts) -> tuple[Arch, ...]:
    """What an nvcc call builds, the oldest first. Nothing if the GPUs that can run it are not nvcc's concern."""
    # PTX or a cubin is loaded by the program, which knows which GPU it is for.
    if call.has(*gencode.ONE_TARGET):
        return ()
    try:
        archs = gencode.archs_of(call)
    except UsageError:
        return ()  # nvcc will refuse it
    keyword, plain = gencode.keyword_of(call), _plain_archs(facts)
    if keyword == "native" and facts.can_launch:
        return merge([*archs, *(Arch(gpu.capability) for gpu in facts.gpus)])
    if keyword in ("all", "all-major"):
        return merge([*archs, *_spelled_out(keyword, plain)])
    # With no GPU, `native` is the default too: the toolkit's oldest architecture or the next, with PTX.
    return merge([*archs, *map(Arch, plain[:1])]) if keyword or not archs else archs


def with_file(coverage: Coverage, source: str, archs: Sequence[Arch], facts: Facts) -> Coverage:
    """The coverage with one more file, which is built for these."""
    if covers(archs, coverage.gpu, facts.toolkit.version):
        return replace(coverage, covering=coverage.covering + 1)
    return replace(coverage, missing=coverage.missing.plus(f"{source} ({' '.join(arch.cmake for arch in archs)})"))


def _spelled_out(keyword: str, plain: Sequence[int]) -> list[Arch]:
    majors = [number for number in plain if number % 10 == 0 or number == plain[0]]
    return [Arch(number, ptx=number == majors[-1]) for number in (plain if keyword == "all" else majors)]


def _plain_archs(facts: Facts) -> list[int]:
    return sorted(int(name) for name in facts.toolkit.archs if name.isdigit())
