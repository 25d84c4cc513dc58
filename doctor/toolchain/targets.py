"""The architectures to build for."""

from gpudoctor.model.facts import Facts
from gpudoctor.toolchain.archs import KEYWORDS, Arch, merge, parse_arch


def requested(facts: Facts) -> tuple[Arch, ...]:
    """What the user asked for, with keywords spelled out. The toolkit may lack some of it."""
    words, plain = facts.request.archs, _plain_archs(facts)
    archs = [parse_arch(word) for word in words if word not in KEYWORDS]
    if "native" in words:
        archs += [Arch(gpu.capability, ptx=False) for gpu in facts.gpus]
    if plain and ("all" in words or "all-major" in words):
        majors = [number for number in plain if number % 10 == 0 or number == plain[0]]
        archs += [Arch(number, ptx=number == majors[-1]) for number in (plain if "all" in words else majors)]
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


def nvcc_default(facts: Facts) -> list[Arch]:
    """What a call that names no architecture gets: the toolkit's oldest or next to it, with PTX."""
    return [Arch(number) for number in _plain_archs(facts)[:1]]


def _plain_archs(facts: Facts) -> list[int]:
    return sorted(int(name) for name in facts.toolkit.archs if name.isdigit())
