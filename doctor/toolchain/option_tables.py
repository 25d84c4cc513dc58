"""Which options nvcc, gcc and clang have, as far as is needed to tell a value from an input file."""


def _by_spelling(table: str, *, with_long_names: bool = True) -> dict[str, str]:
    """From entries such as `-c/--compile` to the first name of each, under every one of its names."""
    names: dict[str, str] = {}
    for entry in table.split():
        spellings = entry.split("/")
        names |= dict.fromkeys(spellings, spellings[0])
        if with_long_names and len(spellings) == 1:
            names[f"-{entry}"] = entry  # nvcc's long name is often the short one with another dash
    return names


NVCC_SWITCHES = _by_spelling(
    """
    -cuda -cubin -fatbin -ptx -optix-ir -ltoir -E/--preprocess -M/--generate-dependencies
    -MM/--generate-nonsystem-dependencies -MD/--generate-dependencies-with-compile
    -MMD/--generate-nonsystem-dependencies-with-compile -MP/--generate-dependency-targets -c/--compile
    -dc/--device-c -dw/--device-w -dlink/--device-link -link -lib -run -objtemp/--objdir-as-tempdir
    -allow-unsupported-compiler -use-local-env -force-cl-env-setup -pg/--profile -g/--debug -G/--device-debug
    -lineinfo/--generate-line-info -dlto/--dlink-time-opt/-lto/--lto -gen-opt-lto -noeh/--no-exceptions -shared
    -nohdinitlist/--no-host-device-initializer-list -nohdmoveforward/--no-host-device-move-forward
    -expt-relaxed-constexpr -extended-lambda -expt-extended-lambda -m64 -forward-unknown-to-host-compiler
    -forward-unknown-to-host-linker -forward-unknown-opts -noprof/--dont-use-profile -dryrun -v/--verbose
    -fdevice-syntax-only -keep -save-temps -clean/--clean-targets -no-align-double -nodlink/--no-device-link
    -use_fast_math -extra-device-vectorization -w/--disable-warnings -keep-device-functions
    -src-in-ptx/--source-in-ptx -restrict -Wreorder -Wdefault-stream-launch -Wmissing-launch-bounds
    -Wext-lambda-captures-this -Wno-deprecated-declarations -Wno-deprecated-gpu-targets -res-usage/--resource-usage
    -ewp/--extensible-whole-program -no-compress -qpp-config -astoolspatch/--compile-as-tools-patch
    -code-ls/--list-gpu-code -arch-ls/--list-gpu-arch -err-no/--display-error-number
    -no-err-no/--no-display-error-number -aug-hls/--augment-host-linker-script -r/--relocatable-link
    -reloc-ptx/--relocatable-ptx -jobserver -h/--help -V/--version
    """
)
# Each value is a list, divided by commas.
NVCC_LISTS = _by_spelling(
    """
    -include/--pre-include -l/--library -D/--define-macro -U/--undefine-macro -I/--include-path
    -isystem/--system-include -L/--library-path -optf/--options-file -code/--gpu-code
    """
)
# nvcc pastes these values into a shell command, without quoting them.
NVCC_PASTED = _by_spelling(
    """
    -Xcompiler/--compiler-options -Xlinker/--linker-options -Xarchive/--archive-options -Xptxas/--ptxas-options
    -Xnvlink/--nvlink-options -Xfatbin/--fatbin-options -Xcicc -Xcudafe -run-args
    """
)
NVCC_PATHS = _by_spelling(
    """
    -o/--output-file -MF/--dependency-output -odir/--output-directory -ccbin/--compiler-bindir
    -arbin/--archiver-binary -ldir/--libdevice-directory -target-dir/--target-directory -keep-dir -time
    -fdevice-time-trace
    """
)
NVCC_SETTINGS = _by_spelling(
    """
    -cudart -cudadevrt -opt-info/--optimization-info -O/--optimize -Ofc/--Ofast-compile -dopt
    -ftemplate-backtrace-limit -ftemplate-depth -x -std -m/--machine -static-global-template-stub
    -device-entity-has-hidden-visibility -t/--threads -split-compile -split-compile-extended
    -idp/--input-drive-prefix -ddp/--dependency-drive-prefix -dp/--drive-prefix -MT/--dependency-target-name
    -arch/--gpu-architecture -gencode/--generate-code -rdc/--relocatable-device-code -e/--entries -maxrregcount
    -ftz -prec-div -prec-sqrt -fmad -default-stream -Werror -diag-error -diag-suppress -diag-warn
    -hls/--host-linker-script -brief-diag/--brief-diagnostics -jtd/--jump-table-density -device-stack-protector
    -compress-mode -frandom-seed -sanitize
    """
)
NVCC_WITH_VALUE = NVCC_LISTS | NVCC_PASTED | NVCC_PATHS | NVCC_SETTINGS

# gcc's and clang's options whose value may be the next word.
HOST_WITH_VALUE = _by_spelling(
    """
    -o/--output -x/--language -D/--define-macro -U/--undefine-macro -I/--include-directory -L/--library-directory -l
    -include/--include -imacros/--imacros -isystem -iquote -idirafter -iprefix -iwithprefix -iwithprefixbefore
    -isysroot -imultilib -imultiarch -isystem-after -cxx-isystem -include-pch -ivfsoverlay --sysroot -B -specs/--specs
    -MF -MT -MQ -MJ -A -T -u -z -e -F -Xlinker/--for-linker -Xassembler -Xpreprocessor -Xclang -Xanalyzer -mllvm
    -Xarch_host -Xarch_device -Xcuda-ptxas -Xcuda-fatbinary -Xopenmp-target -Xoffload-linker --param -aux-info
    -dumpbase -dumpbase-ext -dumpdir -wrapper -target/--target -arch -gcc-toolchain -resource-dir -rpath
    --config --serialize-diagnostics -working-directory -std/--std --cuda-path -iframework
    """,
    with_long_names=False,
)
HOST_LONG_NAMES = {"--compile": "-c", "--preprocess": "-E", "--assemble": "-S", "--debug": "-g", "--optimize": "-O"}
# Those whose value may follow with no space or equals sign.
NVCC_JOINED = ("-D", "-U", "-I", "-L", "-l", "-O", "-x")
HOST_JOINED = (*NVCC_JOINED, "-B", "-o", "-idirafter", "-isystem", "-include", "-imacros", "-iquote", "-MF", "-MT")

# Options that nvcc shares with the host compiler, and hands on to it.
PREPROCESSOR = ("-D", "-U", "-I", "-isystem", "-include")
# The order and the number of these matter, so two that are alike are not a repetition.
POSITIONAL = frozenset(
    {"-l", "-x", "-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xclang", "-mllvm", "-Xcicc", "-Xcudafe", "-Wl"}
)
