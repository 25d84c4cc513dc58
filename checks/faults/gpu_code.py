"""The faults in a subject's GPU code, for the GPUs and the driver that would run it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from gpudoctor.checks import builds, catalogue, compression, frameworks, tables
from gpudoctor.checks.values import fact_values
from gpudoctor.model.binaries import Binary, Environment, Subject, Targets
from gpudoctor.model.facts import Facts, Gpu
from gpudoctor.model.report import Remedy, Severity
from gpudoctor.model.rule import Advice, Fault, RuleMatch
from gpudoctor.toolchain.archs import Arch, covers, dotted, merge, parse_arch
from gpudoctor.toolchain.versions import major, release

# A list of targets that spans this many generations is meant for everyone, and not for one kind of GPU.
_GENERATIONS_OF_A_GENERAL_LIST = 3
_MOST_FILES = 3


def code_faults(subject: Subject, facts: Facts, around: Environment) -> Iterator[Fault]:
    """Nothing is said of a GPU or a driver that is not known."""
    binaries = _own_code(subject)
    for gpu in {gpu.capability: gpu for gpu in facts.gpus}.values():
        yield from _coverage_faults(subject, binaries, gpu, facts, around)
    needed = _cuda_major(subject)
    if facts.driver.cuda and needed > major(facts.driver.cuda):
        least = tables.least_driver(f"{needed}.0")
        remedies = [_other_build(subject, facts, around, f"with CUDA {major(facts.driver.cuda)}")]
        if least and all(major(least) <= (tables.branches_with(gpu.capability)[1] or 9999) for gpu in facts.gpus):
            remedies.append(f"upgrade the driver to {least} or later")
        evidence = f"driver {facts.driver.version} supports CUDA {facts.driver.cuda}"
        title = f"{subject.title} is built for CUDA {needed}, which is newer than the driver"
        yield "driver-too-old", RuleMatch((evidence,), "error", title, remedies=tuple(remedies))
    elif compression.is_beyond(facts.driver.cuda):
        yield from _compression_faults(subject, binaries, facts)
    if subject.is_cpu_only and facts.gpus:
        title = f"{subject.title} is built for the CPU only, and will not use the GPU"
        values = fact_values(facts)
        remedy = builds.for_this_machine(subject.name, values, around.installed)
        if subject.name in around.sources:
            remedy = builds.other_build(subject.name, "CUDA", values, is_from_index=False)
        evidence = f"there is a GPU of compute capability {dotted(facts.gpus[0].capability)}"
        yield "cpu-only-package", RuleMatch((evidence,), "warning", title, remedies=(remedy,) if remedy else ())


def _compression_faults(subject: Subject, binaries: Sequence[Binary], facts: Facts) -> Iterator[Fault]:
    plain = [binary for binary in binaries if not binary.gpu_code.has_zstd]
    evidence = [
        f"{binary.path} is compressed with Zstandard"
        for binary in binaries
        if binary.gpu_code.has_zstd
        # A package that has a file for each release of CUDA picks one.
        and major(binary.gpu_code.cuda) <= major(facts.driver.cuda)
        and not (subject.site and any(frameworks.are_twins(binary.path, other.path) for other in plain))
    ]
    if evidence:
        title = f"{subject.title} has compressed GPU code that driver {facts.driver.version} cannot unpack"
        remedies = [f"upgrade the driver to {tables.paired_driver(compression.FIRST_CUDA)} or later"]
        remedies.append(f"{'get a build of it' if subject.site else 'rebuild it'} without nvcc's --compress-mode")
        yield "compressed-code-newer-than-driver", RuleMatch(tuple(evidence), "error", title, remedies=tuple(remedies))


def _own_code(subject: Subject) -> list[Binary]:
    """With that of the libraries that it brings in, less NVIDIA's, which compile what they lack."""
    brought = (binary for load in subject.loads for binary in load.loaded)
    named = subject.binaries if subject.kind == "file" else ()
    return [
        binary
        for binary in dict.fromkeys((*subject.binaries, *brought))
        if binary.gpu_code.sources and (binary in named or not catalogue.is_nvidias(binary.name))
    ]


def _coverage_faults(
    subject: Subject, binaries: Sequence[Binary], gpu: Gpu, facts: Facts, around: Environment
) -> Iterator[Fault]:
    sources = sum((Counter(binary.gpu_code.sources) for binary in binaries), Counter[Targets]())
    if not sources or any(binary.gpu_code.is_partial for binary in binaries):
        return
    cuda, sm = max((binary.gpu_code.cuda for binary in binaries), key=release), str(gpu.capability)
    running = {targets for targets in sources if covers(_archs([targets]), gpu.capability, cuda)}
    lacking = [binary for binary in binaries if running.isdisjoint(binary.gpu_code.sources)]
    # The list that most of it was built with. A few files for one kind of GPU do not outweigh it.
    general = max(sources, key=lambda targets: sources[targets] * len(_archs([targets])) ** 2)
    is_general = len({arch.number // 10 for arch in _archs([general])}) >= _GENERATIONS_OF_A_GENERAL_LIST
    main = max(binaries, key=lambda binary: binary.gpu_code.sources.get(general, 0))
    rebuild = (_other_build(subject, facts, around, f"with `-arch=sm_{sm}`, and a toolkit that has it"),)
    gpu_words = f"{gpu.name} ({dotted(gpu.capability)})"
    if not running or (is_general and general not in running):
        # One GPU left out among several is often only there for the display.
        is_alone = "gpu" in facts.assumed or not any(covers(_archs([general]), g.capability, cuda) for g in facts.gpus)
        severity: Severity = "error" if is_alone and main in lacking else "warning"
        evidence = _listed(lacking) if main in lacking else (f"most of {main.path} has {_words([general])}",)
        title = f"{subject.title} has no code for {gpu_words}" + ("" if main in lacking else " in most of its kernels")
        yield "no-kernel-image", RuleMatch(evidence, severity, title, remedies=rebuild)
        return
    relied_on = [general] if general in running else running
    ptx_cuda = min((b.gpu_code.ptx_cuda for b in binaries if b.gpu_code.sources.keys() & relied_on), key=release)
    is_native = any(arch.runs_natively_on(gpu.capability, cuda) for arch in _archs(relied_on))
    if not is_native and facts.driver.cuda and release(ptx_cuda) > release(facts.driver.cuda):
        title = f"{subject.title} has only PTX for {gpu_words}, and the driver cannot compile it"
        evidence = (f"its PTX is from CUDA {ptx_cuda}, and the driver supports {facts.driver.cuda}", *_listed([main]))
        upgrade = f"upgrade the driver to {tables.paired_driver(ptx_cuda) or f'one for CUDA {ptx_cuda}'}, or later"
        yield "ptx-newer-than-driver", RuleMatch(evidence, "error", title, remedies=(*rebuild, upgrade))
    elif not subject.site and (others := [each for each in sources if each not in running]):
        title = f"Some kernels in {subject.title} have no code for {gpu_words}"
        evidence = _listed(lacking) or (f"they have {_words(others)}",)
        yield "files-miss-gpu", RuleMatch(evidence, "info", title, values={"sm": sm})


def _cuda_major(subject: Subject) -> int:
    """The oldest that any of its files is for: a package may have a file for each."""
    majors = []
    for binary in subject.binaries:
        needed = ((catalogue.with_file_name(name), catalogue.number_of_file(name)) for name in binary.needed)
        by_name = [min(entry.cuda_majors(number), default=0) for entry, number in needed if entry]
        majors.append(max([major(binary.gpu_code.cuda), *by_name]))
    return major(subject.cuda) or min(filter(None, majors), default=0)


def _other_build(subject: Subject, facts: Facts, around: Environment, how: str) -> Advice:
    if not subject.site:
        return f"rebuild it {how}"
    values = fact_values(facts)
    prebuilt = builds.for_this_machine(subject.name, values, around.installed)
    # That would install the same build again.
    if prebuilt and not subject.name.startswith("torch") and _cuda_major(subject) == builds.cuda_major_for(values):
        prebuilt = Remedy(f"look for a release of {subject.name} that has the GPU, or build it from its source")
    return prebuilt or builds.other_build(
        subject.name, "this GPU and driver", values, is_from_index=subject.is_from_index
    )


def _archs(lists: Iterable[Targets]) -> tuple[Arch, ...]:
    spelled = (
        spelling
        for targets in lists
        for spelling in (*(f"{name}-real" for name in targets.machine_code), *(f"{n}-virtual" for n in targets.ptx))
    )
    return merge(map(parse_arch, spelled))


def _words(lists: Iterable[Targets]) -> str:
    archs = _archs(lists)
    machine_code, ptx = [a.name for a in archs if a.machine_code], [a.name for a in archs if a.ptx]
    return f"machine code for {' '.join(machine_code) or 'none'}, and PTX for {' '.join(ptx) or 'none'}"


def _listed(binaries: Sequence[Binary]) -> tuple[str, ...]:
    largest_first = sorted(binaries, key=lambda binary: -sum(binary.gpu_code.sources.values()))
    lines = [f"{binary.path} has {_words(binary.gpu_code.sources)}" for binary in largest_first[:_MOST_FILES]]
    more = len(binaries) - _MOST_FILES
    return (*lines, f"and {more} more") if more > 0 else tuple(lines)
