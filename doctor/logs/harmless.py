"""Lines that quote a fault without being one."""

import re

_HARMLESS = (
    # A compiler's note or warning, and the source that it shows.
    r"(?::[0-9]+|\([0-9]+(?:,[0-9]+)?\)): +(?:note|required from|warning|remark)\b",
    r"^ *[0-9]+ \| (?! *# *error)",
    # The lines that IPython shows around the one that failed, which has an arrow.
    r"^ +[0-9]+ +(?:raise |if |elif |assert |[\"'#])",
    # DeepSpeed accepts another minor release of CUDA.
    r"but since the APIs are",
    # Code that handles the error.
    r"\bcase +(?:cuda|CUDA_)\w+ *:|[=!]= *(?:cudaError|CUDA_ERROR_)|^ *(?:if|elif) .*\bin str\(",
    r"\bSKIPPED\b|\bXFAIL\b",
    # CMake's own test program has no architectures when nvcc has failed before.
    r'is empty for target "cmTC_',
    # The loader and JAX go on without these.
    r"from LD_PRELOAD cannot be preloaded|Unable to initialize backend '(?:tpu|rocm)",
    # TensorFlow tries every library that it could use, and says in another line if it has to do without the GPU.
    r"Could not load dynamic library|Could not dlopen library",
)


def is_harmless(line: str) -> bool:
    """Whether a match that starts in this line is to be passed over."""
    return re.search("|".join(_HARMLESS), line) is not None
