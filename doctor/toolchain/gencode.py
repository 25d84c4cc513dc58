"""The GPU targets of an nvcc call: -arch, -code and -gencode, read and edited."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from gpudoctor.toolchain.archs import KEYWORDS, Arch, merge, parse_arch
from gpudoctor.toolchain.arguments import Flags, Option
from gpudoctor.toolchain.call import CompilerCall

TARGET_OPTIONS = ("-arch", "-code", "-gencode")
# With these, nvcc makes one file for one architecture.
ONE_TARGET = ("-ptx", "-cubin", "-optix-ir", "-ltoir")
_NAME = r"(?:sm|compute|lto)_\w+"


class Target(NamedTuple):
    """Both halves of a -gencode: what the source is compiled for, and the code that is made of it."""

    virtual: str
    code: str

    @property
    def is_lto(self) -> bool:
        """Whether machine code is left to the link."""
        return self.code.startswith("lto_")

    @property
    def arch(self) -> Arch:
        """The GPUs that it serves. A name that is no architecture raises UsageError."""
        is_ptx = self.code.startswith("compute_")
        code, virtual = parse_arch(self.code.replace("lto_", "sm_")), parse_arch(self.virtual)
        # compute_100f with sm_100 gives the code of sm_100f.
        variant = code.variant or (virtual.variant if virtual.number == code.number else "")
        return Arch(code.number, variant, machine_code=not is_ptx, ptx=is_ptx)

    @property
    def flag(self) -> str:
        """The option that asks for it."""
        return f"-gencode=arch={self.virtual},code={self.code}"


def targets_for(arch: Arch) -> list[Target]:
    """The targets that build an architecture."""
    virtual = f"compute_{arch.name}"
    targets = []
    if arch.machine_code:
        targets.append(Target(virtual, f"sm_{arch.name}"))
    if arch.ptx:
        targets.append(Target(virtual, virtual))
    return targets


def targets_of(call: CompilerCall) -> list[Target]:
    """Every target that the call names. nvcc's default, and a keyword such as `native`, name none."""
    paired = [target for value in call.values("-gencode") for target in _paired(value)]
    return [*paired, *_from_arch_and_code(call)]


def keyword_of(call: CompilerCall) -> str | None:
    """`native`, `all` or `all-major`, if the call's -arch is one of them."""
    arch = call.last("-arch")
    return arch if arch in KEYWORDS else None


def archs_of(call: CompilerCall) -> tuple[Arch, ...]:
    """The architectures that the call's targets serve."""
    return merge(target.arch for target in targets_of(call))


def arch_list_of(call: CompilerCall) -> str:
    """Its keyword and architectures, as a list for `archs.parse_list`."""
    return " ".join(filter(None, [keyword_of(call), *(arch.cmake for arch in archs_of(call))]))


def keeping_targets(call: CompilerCall, keep: Callable[[Target], bool]) -> CompilerCall:
    """The call less some targets. An option that loses none stays as it was written."""

    def edit(option: Option) -> Flags | None:
        targets = _paired(option.value or "") if option.name == "-gencode" else []
        return None if all(map(keep, targets)) else tuple(target.flag for target in targets if keep(target))

    shorthand = _from_arch_and_code(call)
    if all(map(keep, shorthand)):
        return call.rewriting(edit)
    return _adding(call.rewriting(edit).without("-arch", "-code"), [target for target in shorthand if keep(target)])


def adding_archs(call: CompilerCall, archs: Iterable[Arch]) -> CompilerCall:
    """The call with the machine code and PTX that it lacks for these architectures."""
    return adding_targets(call, [target for arch in archs for target in targets_for(arch)])


def adding_targets(call: CompilerCall, targets: Iterable[Target]) -> CompilerCall:
    """The call with those of the targets whose code it lacks."""
    present = {(target.arch, target.is_lto) for target in targets_of(call)}
    # nvcc refuses sm_100 beside sm_100f. The second runs on the same GPUs, and has more instructions.
    present |= {(arch._replace(variant=""), lto) for arch, lto in present if arch.variant == "f" and arch.machine_code}
    missing = [target for target in targets if (target.arch, target.is_lto) not in present]
    if replaced := {t.arch._replace(variant="") for t in missing if t.arch.variant == "f" and t.arch.machine_code}:
        call = keeping_targets(call, lambda target: target.arch not in replaced)
    return _adding(call, missing)


def asks_for_lto(call: CompilerCall) -> bool:
    """Whether the call makes code for link-time optimisation."""
    return call.has("-dlto") or any(target.is_lto for target in targets_of(call))


def spelling_out_lto(call: CompilerCall) -> CompilerCall:
    """A compile with lto_ targets in place of -dlto. Its objects are the same, but its own link does not optimise."""
    if not call.has("-dlto"):
        return call
    machine_code = [target for target in targets_of(call) if target.code.startswith("sm_")]
    flags = [target._replace(code=target.code.replace("sm_", "lto_")).flag for target in machine_code]
    # -dlto implies this, and an lto_ target needs it.
    if not call.has("-dc", "-rdc"):
        flags.append("-rdc=true")
    return call.without("-dlto").adding(flags)


def _adding(call: CompilerCall, targets: list[Target]) -> CompilerCall:
    added = call.adding([target.flag for target in targets])
    # nvcc refuses -dlto beside -gencode while it compiles.
    return spelling_out_lto(added) if targets and (call.sources or not call.inputs) else added


def _paired(value: str) -> list[Target]:
    halves = dict(re.findall(r"(arch|code)=(.*?)(?=,(?:arch|code)=|$)", value))
    virtual = re.findall(_NAME, halves.get("arch", ""))
    return [Target(virtual[0], code) for code in re.findall(_NAME, halves.get("code", ""))] if virtual else []


def _from_arch_and_code(call: CompilerCall) -> list[Target]:
    arch = call.last("-arch")
    if arch is None or arch in KEYWORDS:
        return []
    virtual = re.sub(r"^(sm|lto)_", "compute_", arch)
    if codes := re.findall(_NAME, " ".join(call.values("-code"))):
        return [Target(virtual, code) for code in codes]
    # The shorthand embeds PTX as well; for sm_90a and sm_100f, the plain architecture's too.
    plain = virtual.rstrip("af") if arch.startswith("sm_") else virtual
    return list(dict.fromkeys([Target(virtual, arch), Target(virtual, virtual), Target(plain, plain)]))
