"""What the user asks of the build, gathered from the options and the environment."""

from dataclasses import replace

from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Host, Request
from gpudoctor.model.options import Options, SourcedValue
from gpudoctor.system.files import read_response_file
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain import archs, gencode, requested
from gpudoctor.toolchain.arguments import Flags
from gpudoctor.toolchain.call import CompilerCall, Family
from gpudoctor.toolchain.quoting import refuse_shell_flags, split
from gpudoctor.toolchain.standards import find_standard, parse_standard

ARCH_VARIABLES = ("CUDAARCHS", "TORCH_CUDA_ARCH_LIST")


def compiler_in(variable: str, workspace: Workspace, family: Family | None = None) -> CompilerCall | None:
    """The command in CC, CXX or CUDACXX: a compiler, perhaps with a launcher before it and flags after it."""
    text = workspace.environ.get(variable, "").strip()
    if not text:
        return None
    # CMake allows spaces in the path without quotes, and flags after it.
    path = text.split(" -")[0]
    try:
        words = (path, *split(text[len(path) :], variable)) if workspace.which(path) else split(text, variable)
    except UsageError:
        words = (text,)  # reported as a compiler that is not there
    return CompilerCall.of_command(words, family)


def probe_request(options: Options, workspace: Workspace) -> Request:
    """All but the flags in CC and CXX, which `with_host_arguments` adds."""
    environ = workspace.environ
    in_cudacxx = None if options.nvcc else compiler_in("CUDACXX", workspace, "nvcc")
    request = Request(
        cudaflags=split(environ.get("CUDAFLAGS", ""), "CUDAFLAGS"),
        nvcc_prepend=split(environ.get("NVCC_PREPEND_FLAGS", ""), "NVCC_PREPEND_FLAGS"),
        nvcc_append=split(environ.get("NVCC_APPEND_FLAGS", ""), "NVCC_APPEND_FLAGS"),
        nvcc_arguments=in_cudacxx.flags if in_cudacxx else (),
        cxxflags=split(environ.get("CXXFLAGS", ""), "CXXFLAGS"),
    )
    return with_options(request, options, {name: environ.get(name, "") for name in ARCH_VARIABLES})


def with_options(request: Request, options: Options, arch_variables: dict[str, str]) -> Request:
    """The request with --flags, --arch and --std, and what follows from all its flags."""
    flags_source = options.flags.source if options.flags else "--flags"
    if options.flags:
        request = replace(request, flags=split(options.flags.value, flags_source))
    request = _with_response_files(request)
    by_source = {
        flags_source: request.flags,
        "NVCC_PREPEND_FLAGS": request.nvcc_prepend,
        "CUDACXX": request.nvcc_arguments,
        "CUDAFLAGS": request.cudaflags,
        "NVCC_APPEND_FLAGS": request.nvcc_append,
    }
    for source, words in by_source.items():
        refuse_shell_flags(_nvcc_call(words, request), source)
    nvcc = requested.nvcc_flags(request)
    contested = {name: list(dict.fromkeys(nvcc.values(name))) for name in ("-arch", "-std")}
    notes = [
        f"nvcc takes the last {name}, {nvcc.last(name)}, of {', '.join(values)}"
        for name, values in contested.items()
        if len(values) > 1
    ]
    request = replace(request, overridden=tuple(notes))
    return _with_standard(_with_archs(request, options, arch_variables), options)


def with_host_arguments(request: Request, host: Host, workspace: Workspace) -> Request:
    """Add the flags in CXX, if it is the compiler under examination, and those in CC."""
    cxx, cc = compiler_in("CXX", workspace), compiler_in("CC", workspace)
    if cxx and host.is_chosen_by("CXX"):
        request = replace(request, cxx_arguments=cxx.flags)
    return _with_response_files(replace(request, cc_arguments=cc.flags if cc else ()))


def _nvcc_call(words: Flags, request: Request) -> CompilerCall:
    return CompilerCall.of_flags("nvcc", words, request.response_files.get)


def _with_response_files(request: Request) -> Request:
    texts = dict(request.response_files)

    def read(name: str) -> str | None:
        if name not in texts and (text := read_response_file(name)) is not None:
            texts[name] = text
        return texts.get(name)

    CompilerCall.of_flags("nvcc", requested.nvcc_flags(request).flags, read)
    CompilerCall.of_flags("gcc", (*request.cc_arguments, *requested.cxx_flags(request).flags), read)
    return replace(request, response_files=texts)


def _with_archs(request: Request, options: Options, variables: dict[str, str]) -> Request:
    def in_flags(words: Flags, source: str) -> SourcedValue | None:
        try:
            return SourcedValue(gencode.arch_list_of(_nvcc_call(words, request)), source) if words else None
        except UsageError as error:
            raise UsageError(f"{source}: {error}") from error

    def listed(choice: SourcedValue) -> tuple[str, ...]:
        try:
            return archs.parse_list(choice.value)
        except UsageError as error:
            raise UsageError(f"{choice.source}: {error}") from error

    given = in_flags(request.flags, options.flags.source if options.flags else "--flags")
    in_environment = in_flags(requested.nvcc_flags(replace(request, flags=())).flags, "nvcc flags in the environment")
    # CUDAARCHS=OFF tells CMake to pass no architecture at all.
    by_tool = [
        SourcedValue(value, name, "environment")
        for name, value in variables.items()
        if value.strip().lower() not in ("", "off")
    ]
    others = by_tool
    if in_environment and in_environment.value:
        others.append(replace(in_environment, origin="environment"))
    # What is given to gpudoctor adds up, and beats the environment.
    chosen = [options.arch] if options.arch else []
    if given and given.value:
        # But a flag beats the file, and a list beats a word such as `native`.
        beaten_by_flag = options.arch and options.flags and options.flags.in_config and not options.arch.in_config
        is_keyword = options.arch and gencode.keyword_of(_nvcc_call(request.flags, request))
        (others if beaten_by_flag or is_keyword else chosen).append(given)
    if not chosen:
        chosen, others = others[:1], others[1:]
    if not chosen:
        return request
    names = archs.parse_list(" ".join(name for choice in chosen for name in listed(choice)))
    source = " and ".join(dict.fromkeys(choice.source for choice in chosen))
    beaten = [
        f"The architectures come from {source}, not from {other.source} ({other.value})"
        for other in others
        if not _are_among(other.value, names)
    ]
    return replace(
        request,
        archs=names,
        archs_from=source,
        archs_chosen=chosen[0].origin == "named",
        overridden=(*request.overridden, *beaten),
    )


def _are_among(text: str, names: tuple[str, ...]) -> bool:
    try:
        return archs.parse_list(" ".join([text, *names])) == names
    except UsageError:
        return False


def _with_standard(request: Request, options: Options) -> Request:
    in_flags = requested.nvcc_flags(request).standard
    text = options.std.value if options.std else in_flags
    if text is None:
        return request
    standard = parse_standard(text)
    overridden = request.overridden
    if options.std and in_flags and in_flags != standard.nvcc_flag:
        overridden += (f"The standard comes from {options.std.source}, not from -std={in_flags} in nvcc's flags",)
    for_host = requested.cxx_flags(request).standard
    if for_host and (own := find_standard(for_host)) and own.year != standard.year:
        overridden += (f"The host compiler gets C++{standard.year:02} too, and not -std={for_host} from CXXFLAGS",)
    return replace(request, std=standard.year, gnu_dialect=standard.gnu, overridden=overridden)
