"""The user's flags, as calls. The text of their response files is among the facts, so nothing is read here."""

from gpudoctor.model.facts import Request
from gpudoctor.toolchain.call import CompilerCall


def nvcc_flags(request: Request) -> CompilerCall:
    """All that nvcc is given, in the order in which it meets them."""
    words = (*request.nvcc_prepend, *request.nvcc_arguments, *request.cudaflags, *request.flags, *request.nvcc_append)
    return CompilerCall.of_flags("nvcc", words, request.response_files.get)


def cxx_flags(request: Request) -> CompilerCall:
    """All that the C++ compiler is given."""
    return CompilerCall.of_flags("gcc", (*request.cxx_arguments, *request.cxxflags), request.response_files.get)


def host_flags(request: Request) -> CompilerCall:
    """What reaches the host compiler by either way, with response files opened."""
    calls = (cxx_flags(request), nvcc_flags(request).passed_to_host)
    return CompilerCall("gcc", tuple(option for call in calls for option in call.own_options()))
