"""Errors have few shapes. These take the name out of each; the catalogue knows what the name means."""

from gpudoctor.checks import windows
from gpudoctor.model.log import QUOTE as _Q
from gpudoctor.model.log import Kind, Shape

_OWN_ERROR = r"(?:CMake Error at [^\n]*\(message\):\s|: \*\*\* |ERROR: Problem encountered: |RuntimeError: |ERROR: )"
_CMAKE = r"CMake Error at [^\n]*\n\s*"
_BUILD_TOOLS = (
    r"cmake|ninja|make|meson|swig|cargo|auto(?:re)?conf|automake|aclocal|libtoolize|pkg-config|gfortran|[ny]asm|protoc"
    r"|mpi(?:cc|cxx|c\+\+)|bison|flex"
)
_FILE = r"(?<![\w.+-])([\w+-][\w.+-]{0,80}\.(?:so(?:\.[0-9]+)*|dll))"
_PATH = rf"{_Q}?(?:[^\n'\"]{{0,300}}[/\\])?{_FILE}"
_DOWNLOAD_SCRIPTS: tuple[tuple[Kind, str], ...] = (
    ("fetched-content", r"(?:/download-|/tmp/)([\w.+-]+)-populate(?:-gitclone)?"),
    ("fetched-content", r"/fc-(?:tmp|stamp)/([\w.+-]+)/[\w.+-]+"),
    ("external-project", r"([\w.+-]+)(?<!-populate)-prefix/[\w./+-]+"),
)
SHAPES = (
    *windows.SHAPES,
    *(Shape("finding", end, r"\berror\[([a-z0-9-]+)\]: ") for end in (b"notusable", b"isrefusedby", b"willnotrun")),
    Shape("header", b"fatalerror", r"fatal error: ([\w./+-]+) ?[:：] ?No such file"),
    # In other languages, only the form is the same.
    Shape(
        "header",
        b"include",
        r"(?m):[0-9]+: [^\n:]{3,24}[:：] ?([\w./+-]+\.(?:h|hpp|cuh)) ?[:：][^\n]*\n[^\n]*# *include",
    ),
    Shape("header", b"fatalerror", rf"fatal error: {_Q}([\w./+-]+){_Q} file not found"),
    Shape("header", b"cannotopensource", r'cannot open source file "([\w./+-]+)"'),
    Shape("header", b"mesonbuild", rf"ERROR: C(?:\+\+)? header {_Q}([\w./+-]+){_Q} not (?:found|usable)"),
    # CMake passes on a target that it lacks as -lCUDA::cublas, having said so itself.
    Shape("library", b"cannotfindl", r"cannot find -l:?([\w.+-]+)(?![\w.+-]|::)"),
    Shape("library", b"unabletofindlibrary", r"unable to find library -l:?([\w.+-]+)(?![\w.+-]|::)"),
    Shape("library", b"librarynotfound", r"library not found:? -l:?([\w.+-]+)(?![\w.+-]|::)"),
    Shape("library", b"noruletomaketarget", rf"No rule to make target {_Q}/[^\n'`]*/lib([\w+-]+)\.(?:so|a)\b"),
    Shape("library", b"mesonbuild", rf"ERROR: (?:C\+\+|C|Cuda) (?:shared or static )?library {_Q}([\w.+-]+){_Q} not f"),
    Shape("library", b"mesonbuild", r"ERROR: [^\n]{0,200}?Couldn't find requested CUDA module '(\w+)'"),
    Shape("library", b"linkedbytarget", r"\bCUDA_(\w+)_LIBRARY(?: \(ADVANCED\))?\s+linked by target"),
    Shape(
        "cmake-target",
        b"thetargetwasnot",
        r'links\s+to(?::|\s+target)\s+"?(\w+::\w+)"?\s+but\s+the\s+target\s+was\s+not\s+found',
    ),
    Shape(
        "cmake-target",
        b"thetargetwasnot",
        r"link\s+interface\s+of\s+target\s+\S+\s+contains:\s+(\w+::\w+)\s+but\s+the\s+target\s+was\s+not\s+found",
    ),
    Shape("package", b"cmakeerror", rf"{_CMAKE}Could NOT find (\w+)"),
    Shape("package", b"requiredpackages", r"required packages were not found:\s+- ([\w.+-]+)"),
    Shape("package", b"packagerequirements", r"configure: error: Package requirements \(([\w.+-]+)"),
    # FetchContent, in a sub-build and from CMake 3.30 without one; then ExternalProject.
    *(
        Shape(kind, literal, rf"CMake Error at [^\n]{{0,400}}?{script}\.cmake:[0-9]+ \(message\):\s+{words}")
        for literal, words in ((b"eachdownload", "Each download failed"), (b"failedtoclone", "Failed to clone"))
        for kind, script in _DOWNLOAD_SCRIPTS
    ),
    Shape("instruction", b"notsupportedontarget", r"Instruction '(\w+)[^'\n]*' not supported on \.target"),
    Shape("package", b"cmakeerror", rf'{_CMAKE}By not providing "Find(\w+)\.cmake"'),
    Shape("package", b"cmakeerror", rf'{_CMAKE}Could not find a package configuration file provided by\s+"(\w+)"'),
    Shape("package", b"cmakeerror", rf"{_CMAKE}Could not find (\w+?)(?:_LIBRARY|_LIB|_INCLUDE_DIR)? using the follow"),
    Shape(
        "package",
        b"cmakeerror",
        r"(?m)^\s*([A-Za-z0-9]+)_(?:LIBRARY|LIBRARIES|LIB|INCLUDE_DIR)(?: \(ADVANCED\))?\s+(?:linked by|used as)",
    ),
    Shape("package", b"mesonbuild", rf"ERROR: Dependency {_Q}([\w.+-]+){_Q} not found"),
    Shape("package", b"mesonbuild", r"ERROR: Dependency lookup for ([\w.+-]+) with method"),
    Shape("program", b"mesonbuild", rf"ERROR: Program {_Q}([\w.+-]+){_Q} not found"),
    Shape("program", b"nosuchfileordirectory", rf"No such file or directory: {_Q}({_BUILD_TOOLS}){_Q}"),
    Shape("program", b"nosuchfileordirectory", rf"make(?:\[[0-9]+\])?: ({_BUILD_TOOLS}): No such file or directory"),
    Shape("program", b"notfound", rf"\b({_BUILD_TOOLS}): (?:command )?not found"),
    Shape("module", b"nomodulenamed", rf"ModuleNotFoundError: No module named {_Q}(\w+)"),
    # Markdown takes the opening quotation mark for its own.
    Shape("symbol", b"undefinedreference", rf"undefined reference to {_Q}?(\w+)"),
    Shape("symbol", b"rfrenceindfinie", rf"référence indéfinie vers {_Q}\s*(\w+)"),
    Shape("symbol", b"nichtdefinierterverweis", rf"Nicht definierter Verweis auf {_Q}(\w+)"),
    *(
        Shape("mention", f"{verb}{act}".replace(" ", "").replace("'", "").encode(), pattern)
        for verb in ("could not", "couldn't", "cannot", "unable to", "failed to")
        for act in ("find", "locate")
        for pattern in [rf"(?i){_OWN_ERROR}\s*{verb} {act} (?:the )?(\w+)"]
    ),
    Shape("mention", b"notfound", rf"(?i){_OWN_ERROR}\s*(\w+)(?: library| headers?)? (?:was |is )?not found"),
    Shape("mention", b"notbefound", rf"(?i){_OWN_ERROR}\s*(\w+)(?: library| headers?)? could not be found"),
    Shape("shared-library", b"cannotopenshared", rf"{_FILE}: cannot open shared object"),
    Shape("shared-library", b"unabletoloadanyof", rf"Unable to load any of \{{{_FILE}"),
    Shape("shared-library", b"couldnotloadlibrary", rf"Could not load library {_FILE}(?![\w.]* Error: )"),
    Shape("shared-library", b"couldnotlocate", rf"Could not locate {_FILE}"),
    Shape("shared-library", b"isnotfoundor", rf"Library {_FILE} is not found or"),
    Shape(
        "shared-library",
        b"notfoundtryusingrpath",
        rf"warning: (?!lib(?:cuda|nvidia-ml)\.){_FILE}, needed by \S+, not found",
    ),
    Shape("shared-library", b"couldnotfind", rf"(?:Error|Exception): Could not find:? {_PATH}"),
    Shape("shared-library", b"notfoundinthesystempath", r"(lib\w+\.so)\S* not found in the system path"),
    Shape("shared-library", b"failurefinding", rf"Failure finding {_Q}(\w+(?:\.so|\*?\.dll))"),
    Shape("shared-library", b"thirdpartydynamiclibrary", rf"third-party dynamic library \({_FILE}"),
    *(
        Shape("tried-library", verb.replace(" ", "").encode(), rf"(?i){verb} (?:dynamic |shared )?(?:library )?{_PATH}")
        for verb in (
            "could not load",
            "could not open",
            "could not dlopen",
            "failed to load",
            "unable to load",
            "cannot load",
        )
    ),
    Shape("tried-library", b"notfound", rf"{_FILE}{_Q}? (?:lib |library |was |is )?not found"),
    Shape("loaded-symbol", b"symbolnotfound", r"Symbol not found: _(\w+)"),
    Shape("loaded-symbol", b"undefinedsymbol", r"(?:\.so[.0-9]*|lookup error: \S+): undefined symbol: (\w+)"),
    Shape("loaded-symbol", b"notdefinedinfile", r"symbol (\w+),? version \S+ not defined in file"),
    Shape("loaded-symbol", b"couldnotloadsymbol", r"Could not load symbol (\w+)"),
    Shape("extension", b"nomodulenamed", rf"(?i)Error(?::|\({_Q}) ?No module named {_Q}?([\w.]+)"),
    Shape("extension", b"cannotimportname", rf"ImportError: cannot import name {_Q}(?!_[a-z]+_)(\w+)"),
    Shape("extension", b"nameerrorname", rf"NameError: name {_Q}(?!_[a-z])(\w+){_Q} is not defined"),
    Shape("status", b"cudaerror", r"(?i)\bcuda error(?: code)?(?: ?[:=(#] ?| )([0-9]{2,3})\b"),
    Shape("status", b"cudaruntimeerror", r"(?i)\bcuda runtime error \(?([0-9]{2,3})\b"),
    Shape("status", b"cudafailure", r"(?i)\bcuda failure:? ([0-9]{2,3})\b"),
    Shape("status", b"cudasuccess", r"== cudaSuccess \(([0-9]{2,3}) vs"),
    Shape("status", b"cudagetdevicecount", r"cudaGetDeviceCount\S* (?:returned|failed)\D{0,20}([0-9]{2,3})\b"),
    Shape("status", b"cuinit", r"cuInit\S* (?:returned|failed|err)\D{0,20}([0-9]{2,3})\b"),
    Shape("status", b"errorwhilecallingcuda", r"Error while calling cuda[^\n]{0,400} code: ([0-9]{2,3}), reason"),
)
# Squeezed text, one of which stands in any diagnostic that has a name worth looking up.
DIAGNOSTIC_LITERALS = (
    *(b"hasnomember", b"isundefined", b"isnotatemplate", b"notdeclared", b"undeclared", b"notamember", b"argumentsin"),
    *(b"toofewarguments", b"nosuitableconstructor", b"isincompatiblewith", b"couldnotconvert", b"doesnotnameat"),
    *(b"toomanyarguments", b"identifiernotfound", b"implicitdeclaration", b"cannotconvert", b"invalidconversion"),
    b"morethanoneconversion",
)
# gcc and clang write file:line:column; nvcc's front end and MSVC write file(line).
DIAGNOSTIC = (
    r"(?m)^ *(?P<file>(?:[A-Za-z]:(?=[/\\]))?[^\s:(][^\n:(]*)"
    r"(?:\((?P<edg>[0-9]+)(?:,[0-9]+)?\)|:(?P<gcc>[0-9]+)(?::[0-9]+)?): (?:\w+ )?error\b(?: C[0-9]+)?"
)


# Lines that quote a fault without being one.
HARMLESS = (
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
# These have other causes too.
VAGUE_STATUSES = (30, 98, 999)
