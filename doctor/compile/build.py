"""Compiling one source under a plan. The cache holds what was built, never how it ran."""

import os
import re
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from gpudoctor.compile.inputs import (
    has_trackable_options,
    inputs_of,
    is_trackable,
    parse_dependencies,
    reads_working_folder,
)
from gpudoctor.model.facts import Facts
from gpudoctor.model.report import Plan
from gpudoctor.system.files import read_response_file
from gpudoctor.system.process import Result, cores, log_command, no_forks
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.arguments import INPUT, Flags, behind_xcompiler, words_of
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.quoting import refuse_shell_path
from gpudoctor.toolchain.versions import release

Product = Literal["syntax", "program", "library", "cubin", "ptx"]
_OUTPUT_KEPT = 20_000
# A diagnostic with a file and a line will come again; a full disk or a killed process may not.
_DIAGNOSTIC = r"[(:][0-9]+[):].{0,12} error"
_PASSING_TROUBLE = r"(?i)no space|killed|signal|out of memory|cannot allocate|no such file|cannot open|not found"
# As ld, gold and lld name a file, or a member of an archive.
_TRACED_FILE = r"(?:-l\S+ \()?\(?([^:()]+?)(?:[()].*)?"


class Built(NamedTuple):
    """How the compiler ended, and where its product is."""

    result: Result
    path: Path


def link_flags(plan: Plan) -> Flags:
    """What any link under the plan needs."""
    flags = [f"-L{plan.library_path}"] if plan.library_path else []
    # A C driver, which nvcc runs by default, does not link the C++ library by itself.
    if plan.cxx != plan.host_compiler:
        flags += ["-lstdc++", "-lm"]
    return tuple(flags)


def build_with_nvcc(
    source: Path,
    product: Product,
    plan: Plan,
    facts: Facts,
    workspace: Workspace,
    extra: Sequence[str] = (),
    *,
    at_once: bool = False,
) -> Built:
    """Build a .cu file with the plan's nvcc and flags. With `at_once`, it does not wait for a free core."""
    assert plan.nvcc and plan.host_compiler
    refuse_shell_path(str(source), "the source")
    linking = (*link_flags(plan), "-Xlinker", "--trace")
    ending = {
        "syntax": ("-c", *behind_xcompiler(["-fsyntax-only"])),
        "program": linking,
        "library": ("-shared", *behind_xcompiler(["-fPIC"]), *linking),
        "cubin": ("-cubin",),
        "ptx": ("-ptx",),
    }[product]
    command = [plan.nvcc, "-ccbin", plan.host_compiler, *plan.cuda_flags, *behind_xcompiler(["-w"]), *extra]
    if len(plan.archs) > 1 and release(facts.toolkit.version) >= (11, 2) and cores() > 1:
        command.append("--threads=0")
    call = CompilerCall.of_command([*command, str(source), *ending], "nvcc", read_response_file)
    return _build(call, facts, workspace, at_once=at_once)


def assemble(ptx: Path, plan: Plan, facts: Facts, workspace: Workspace) -> Built:
    """Make machine code of PTX, as the plan's nvcc would have. That is a small part of compiling its source again."""
    assert plan.nvcc and plan.host_compiler
    command = [plan.nvcc, "-ccbin", plan.host_compiler, *plan.cuda_flags, "-cubin"]
    call = CompilerCall.of_command(command, "nvcc", read_response_file).without("-x")
    cubin, started = workspace.new_folder() / "product", time.time_ns()
    # nvcc tells a file's language by its suffix.
    source = Path(shutil.copy(ptx, cubin.with_suffix(".ptx")))
    key = ["assemble", call.command, facts.toolkit.fingerprint, source.read_bytes().hex()]
    cacheable = has_trackable_options(call)
    if cacheable and (entry := workspace.cache.get(key)):
        cubin.write_bytes(entry.blob)
        log_command(call.command, (time.time_ns() - started) / 1e9, "cached")
        return Built(Result("exited", 0, ""), cubin)
    result = workspace.run([*call.command, str(source), "-o", str(cubin)])
    if cacheable and result.ok:
        workspace.cache.put(key, None, call.response_files, started, cubin.read_bytes())
    return Built(result, cubin)


def build_with_host(
    source: Path, product: Product, host_flags: Sequence[str], plan: Plan, facts: Facts, workspace: Workspace
) -> Built:
    """Build any source as C++ with the plan's host compiler and these flags."""
    assert plan.host_compiler
    linking = (*link_flags(plan), "-Wl,--trace")
    ending = {"syntax": ("-fsyntax-only",), "program": linking, "library": ("-shared", "-fPIC", *linking)}[product]
    # A library among the user's flags serves only what stands before it.
    options = CompilerCall.of_flags("gcc", host_flags).options
    first_library = next((at for at, option in enumerate(options) if option.name in ("-l", INPUT)), len(options))
    before, after = words_of(options[:first_library]), words_of(options[first_library:])
    command = (plan.cxx or plan.host_compiler, *before, "-w", "-x", "c++", str(source), "-x", "none", *after, *ending)
    return _build(CompilerCall.of_command(command, "gcc", read_response_file), facts, workspace)


def build_c_library(source: Path, compiler: str, facts: Facts, workspace: Workspace) -> Built:
    """Build a C file into a library that needs only the C library. It is not optimised, whatever the plan."""
    flags = ("-O0", "-w", "-shared", "-fPIC", "-fno-stack-protector", "-U_FORTIFY_SOURCE", "-nodefaultlibs")
    command = (
        compiler,
        *flags,
        "-x",
        "c",
        str(source),
        "-x",
        "none",
        "-Wl,--as-needed,--trace",
        "-ldl",
        "-lpthread",
        "-lc",
    )
    return _build(CompilerCall.of_command(command, "gcc"), facts, workspace)


def _build(call: CompilerCall, facts: Facts, workspace: Workspace, *, at_once: bool = False) -> Built:
    folder, started = workspace.new_folder(), time.time_ns()
    product, header_list = folder / "product", folder / "headers.d"
    is_nvcc = call.family == "nvcc"
    # nvcc learnt -MD in 10.2, and without a list of headers nothing can be cached.
    cacheable = is_trackable(call) and (not is_nvcc or release(facts.toolkit.version) >= (10, 2))
    key = [
        "build",
        call.command,
        facts.host.fingerprint,
        facts.toolkit.fingerprint if is_nvcc else "",
        os.getcwd() if reads_working_folder(call, facts) else "",
    ]
    if cacheable and (entry := workspace.cache.get(key)):
        _write_program(product, entry.blob)
        log_command(call.command, (time.time_ns() - started) / 1e9, "cached")
        return Built(Result("exited", *entry.value), product)

    outputs = ["-o", str(product)]
    if cacheable:
        outputs += ["-MD", "-MF", str(header_list)]
    if is_nvcc:
        outputs += ["--keep-dir", str(folder)]
    # The host's trials are short, and the build type waits for them. Of two cores, the longest trial keeps one.
    with workspace.compiler_slots.taking_one(at_once=at_once or (not is_nvcc and cores() > 2)):
        result = workspace.run([*call.command, *outputs])
    linked, messages = _split_linker_trace(result.output, str(workspace.scratch))
    result = result._replace(output=messages[:_OUTPUT_KEPT])
    if cacheable and _will_recur(result) and header_list.exists():
        headers = parse_dependencies(os.fsdecode(header_list.read_bytes()))
        if inputs := inputs_of(call, headers, linked, facts):
            blob = product.read_bytes() if result.ok and product.exists() else b""
            workspace.cache.put(key, [result.code, result.output], inputs, started, blob)
    return Built(result, product)


def _will_recur(result: Result) -> bool:
    if result.ended != "exited" or result.code not in (1, 2):
        return result.ok
    return bool(re.search(_DIAGNOSTIC, result.output)) and not re.search(_PASSING_TROUBLE, result.output)


def _write_program(path: Path, content: bytes) -> None:
    # A child forked while the file is open for writing would make running it fail with "Text file busy".
    with no_forks:
        path.write_bytes(content)
    path.chmod(0o700)


def _split_linker_trace(output: str, scratch: str) -> tuple[list[str], str]:
    """The files that the linker says it read, less the compiler's own temporary ones; and all the other lines."""
    linked, messages = [], []
    for line in output.splitlines():
        traced = re.fullmatch(_TRACED_FILE, line)
        if traced and traced[1].startswith(scratch):
            continue
        if os.path.isfile(line):
            linked.append(line)
        elif traced and os.path.isfile(traced[1]) and ": " not in line:
            linked.append(traced[1])
        elif not line.endswith(": mode elf_x86_64"):
            messages.append(line.replace(scratch, "$TMPDIR"))
    return linked, "\n".join(messages)
