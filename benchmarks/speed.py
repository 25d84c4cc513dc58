"""Measures gpudoctor against its targets. Method and results are in docs/speed.md.

python benchmarks/speed.py check --peer PATH/TO/cuda-doctor
python benchmarks/speed.py explain
python benchmarks/speed.py fleet --report REPORT.json
python benchmarks/speed.py fuzz
python benchmarks/speed.py inspect --python PATH/TO/ENVIRONMENT --peer PATH/TO/cuobjdump
python benchmarks/speed.py operators
python benchmarks/speed.py repair --peer PATH/TO/micromamba
python benchmarks/speed.py verify
python benchmarks/speed.py watch
python benchmarks/speed.py project
"""

import argparse
import json
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

GPUDOCTOR = [sys.executable, "-m", "gpudoctor"]
# Some peers go to the network. Both sides of a pair pay for the namespace.
OFFLINE = ["unshare", "-n"] if os.geteuid() == 0 else ["unshare", "-rn"]
# A child's peak would count the compilers too, so the process reports its own.
REPORT_PEAK = (
    "import atexit, re, sys; from gpudoctor.cli.main import main; "
    "peak = lambda: re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]; "
    "atexit.register(lambda: print(peak(), file=sys.stderr)); "
    "main()"
)


def seconds(command: Sequence[str], cache: Path, codes: Sequence[int] = (0,)) -> float:
    started = time.perf_counter()
    result = subprocess.run(command, env=os.environ | {"XDG_CACHE_HOME": str(cache)}, capture_output=True, text=True)
    if result.returncode not in codes:
        sys.exit(f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return time.perf_counter() - started


def seconds_and_megabytes(arguments: Sequence[str], cache: Path, code: int) -> tuple[float, float]:
    started = time.perf_counter()
    command, env = [sys.executable, "-c", REPORT_PEAK, *arguments], os.environ | {"XDG_CACHE_HOME": str(cache)}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    if result.returncode != code:
        sys.exit(f"{arguments} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return time.perf_counter() - started, int(result.stderr.split()[-1]) * 1024 / 1e6


def report(what: str, value: float, unit: str, target: float, detail: str = "") -> bool:
    print(f"{'ok  ' if value <= target else 'MISS'} {what}: {value:.2f}{unit} (at most {target:g}{unit}) {detail}")
    return value <= target


def paired(what: str, ours: Callable[[], float], theirs: Callable[[], float], pairs: int, target: float) -> bool:
    """The median of the ratios of alternating runs, after one pair that warms the file cache."""
    times = [(ours(), theirs()) for _ in range(pairs + 1)][1:]
    ratios = [a / b for a, b in times]
    a, b = map(statistics.median, zip(*times, strict=True))
    detail = f"{a:.2f} s against {b:.2f} s; ratios {min(ratios):.2f} to {max(ratios):.2f}"
    return report(what, statistics.median(ratios), "x", target, detail)


def check(scratch: Path, peer: str | None, pairs: int) -> list[bool]:
    (scratch / "CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.18)\nproject(p CXX CUDA)\n")
    two_cores = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]

    def empty() -> Path:
        return Path(tempfile.mkdtemp(dir=scratch))

    results = [
        paired(
            "check, empty cache, 2 cores / CMake",
            lambda: seconds([*two_cores, *GPUDOCTOR, "check"], empty()),
            lambda: seconds([*two_cores, "cmake", "-S", str(scratch), "-B", str(empty())], scratch),
            pairs,
            1.2,
        ),
        report("check, peak memory", seconds_and_megabytes(["check"], empty(), 0)[1], " MB", 60),
    ]
    if peer:
        has_gpu = shutil.which("nvidia-smi") is not None
        warm = paired(
            f"check, warm, {'GPU' if has_gpu else 'no GPU'} / cuda-doctor",
            lambda: seconds([*OFFLINE, *GPUDOCTOR, "check", "--format", "json"], scratch),
            lambda: seconds([*OFFLINE, peer, "diagnose", "--format", "json"], scratch, (0, 1, 2)),
            pairs if has_gpu else 3 * pairs,
            0.2 if has_gpu else 0.7,
        )
        results.append(warm)
    return results


def write_log(path: Path, size: int) -> None:
    """A noisy build, with prefixes, colours and near misses throughout, whose one fault is on its last line."""
    choose = random.Random(0)
    forms = [
        "#14 {t:.1f} [{n}/9999] nvcc -O3 -gencode=arch=compute_80,code=sm_80 -c src/k{h:x}.cu -o k{h:x}.cu.o",
        "#14 {t:.1f} \x1b[01m\x1b[Ksrc/op{h:x}.cpp:{n}:9:\x1b[m\x1b[K \x1b[01;35mwarning:\x1b[m unused 'error'",
        "2031-05-06T07:08:09.{n}Z /usr/include/c++/11/bits/std_function.h:{n}:9: note: candidate {h:x}",
        "ptxas info    : Used {n} registers for 'sm_80', kernel _Z{h:x}",
        'src/k{h:x}.cu({n}): error: identifier "x{h:x}" is undefined',
    ]
    lines = (
        choose.choice(forms).format(t=choose.uniform(0, 999), n=choose.randrange(9999), h=choose.getrandbits(40))
        for _ in range(100_000)
    )
    block = "\n".join([*lines, ""]).encode()
    with path.open("wb") as log:
        for start in range(0, size, len(block)):
            log.write(block[: size - start])
        log.write(b"\nnvcc fatal   : Unsupported gpu architecture 'compute_35'\n")


def explain(scratch: Path) -> list[bool]:
    measured = []
    for size in (250_000_000, 1_000_000_000):
        write_log(scratch / "build.log", size)
        measured.append(seconds_and_megabytes(["explain", str(scratch / "build.log")], scratch, 1))
    (quarter, _), (whole, megabytes) = measured
    return [
        report("explain, 1 GB", whole, " s", 20),
        report("explain, peak memory", megabytes, " MB", 100),
        report("explain, 1 GB / 250 MB", whole / quarter, "x", 4.6),
    ]


def inspect(scratch: Path, environment: Path, cuobjdump: str, pairs: int) -> list[bool]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    library = str(next(environment.glob("lib/*/site-packages/torch/lib/libtorch_cuda.so")))
    machine = ["--python", str(environment), "--assume=gpu=9.0", "--assume=driver=580"]
    ratio = paired(
        "inspect libtorch_cuda.so / cuobjdump",
        lambda: seconds([*GPUDOCTOR, "inspect", library, *machine], scratch),
        lambda: seconds([cuobjdump, "--list-elf", "--list-ptx", library], scratch),
        pairs,
        0.1,
    )
    runs = [seconds_and_megabytes(["inspect", *machine], scratch, 0) for _ in range(pairs)]
    whole, megabytes = map(statistics.median, zip(*runs, strict=True))
    return [ratio, report("inspect, an environment", whole, " s", 5), report("its memory", megabytes, " MB", 200)]


def operators(scratch: Path, pairs: int) -> list[bool]:
    test = [*GPUDOCTOR, "test", "--require-gpu"]
    seconds(test, scratch)
    caches = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(pairs)]
    cold, warm = map(statistics.median, zip(*[(seconds(test, c), seconds(test, c)) for c in caches], strict=True))
    return [
        report("quick suite, empty cache", cold, " s", 5),
        report("quick suite, warm", warm, " s", 2, f"{warm / cold:.2f} of the cold run"),
        report("full suite, empty cache", seconds([*test, "--suite=full"], scratch / "full"), " s", 90),
    ]


def fleet(scratch: Path, saved: Path, pairs: int) -> list[bool]:
    """Copies of one report of `test`, each with its own names, and every hundredth with another compiler."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    document = json.loads(saved.read_text())
    facts, version = document["facts"], document["facts"]["host"]["version"]
    for number in range(5000):
        facts["system"]["hostname"] = facts["host"]["fingerprint"] = f"n{number}"
        facts["host"]["version"] = version if number % 100 else "9.5.0"
        for gpu in facts["gpus"]:
            gpu.update(uuid=f"GPU-{number:08x}-{gpu['index']}", free_mib=number)
        for count in (1250, 5000):
            if number < count:
                (scratch / str(count)).mkdir(exist_ok=True)
                (scratch / f"{count}/n{number}.json").write_text(json.dumps(document, indent=2))
    compare = ["fleet", "compare", str(scratch / "5000")]
    runs = [seconds_and_megabytes(compare, scratch, 1) for _ in range(pairs)]
    whole, megabytes = map(statistics.median, zip(*runs, strict=True))
    # That of the largest process. Two readers work beside the first.
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    return [
        report("fleet compare, 5,000 reports", whole, " s", 10, f"of {saved.stat().st_size // 1000} kB each"),
        report("its three processes, at most", 3 * children, " MB", 300, f"the first takes {megabytes:.0f} MB"),
        paired(
            "fleet compare, 5,000 / 1,250",
            lambda: seconds([*GPUDOCTOR, *compare], scratch, (1,)),
            lambda: seconds([*GPUDOCTOR, "fleet", "compare", str(scratch / "1250")], scratch, (1,)),
            pairs,
            4.4,
        ),
    ]


def fuzz(scratch: Path) -> list[bool]:
    command = [*GPUDOCTOR, "fuzz", "--seconds=30", "--require-gpu", "--format=json", f"--out={scratch}"]
    started = time.perf_counter()
    result = json.loads(subprocess.run(command, capture_output=True, text=True).stdout)
    took, rate = time.perf_counter() - started, result["programs"] / result["seconds"]
    return [
        report("fuzz, 1,500 programs", 1500 / rate, " s", 1, f"{rate:.0f} a second"),
        report("fuzz --seconds 30", took, " s", 35),
    ]


def watch(scratch: Path, pairs: int) -> list[bool]:
    os.chdir(scratch)
    run = ["run", "--fix", "--"]

    def inside(script: str, *, watched: bool, pinned: Sequence[str] = ()) -> float:
        """The script's own time, which leaves out the check before it."""
        timed = f"start=$(date +%s%N); {script}; echo $(($(date +%s%N) - start)) > nanoseconds.{watched}"
        seconds([*pinned, *([*GPUDOCTOR, *run] if watched else []), "sh", "-ec", timed], scratch)
        return int(Path(f"nanoseconds.{watched}").read_text()) / 1e9

    def per_call(command: str, count: int = 200) -> bool:
        loop = f"for i in $(seq {count}); do {command} 2>errors || true; done"
        added = [inside(loop, watched=True) - inside(loop, watched=False) for _ in range(pairs)]
        return report(
            f"watching, added to a call of {command.split()[0]}", statistics.median(added) / count * 1000, " ms", 10
        )

    # A missing source ends the call at once, so that the difference is not lost in the compiler's own time.
    flags = " ".join(f"-Iinclude/{number} -DOPTION_{number}=1" for number in range(25))
    results = [per_call(f"{name} -O2 {flags} -c missing.cpp") for name in ("g++", "clang++") if shutil.which(name)]
    results.append(per_call(f"nvcc -O2 {flags} -arch=sm_80 -Xcompiler -fPIC --no-such-option -c missing.cu"))

    for number in range(120):
        text = f'#include <map>\n#include <string>\nint f{number}(std::map<std::string, int>& m) {{ return m["a"]++; }}'
        Path(f"f{number}.cpp").write_text(text)
    project = "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\nfile(GLOB all *.cpp)\nadd_library(p SHARED ${all})"
    Path("CMakeLists.txt").write_text(project)
    for folder in ("watched", "alone"):
        seconds([*GPUDOCTOR, *run, "cmake", "-B", folder, "-G", "Ninja"], scratch)

    def build(folder: str, core: int) -> float:
        script = f"ninja -C {folder} -t clean; ninja -C {folder} -j1"
        return inside(script, watched=folder == "watched", pinned=["taskset", "-c", str(core)])

    # Both run at once, on a core each and swapping cores, since a machine's speed drifts by far more than 2%.
    ratios, cores = [], sorted(os.sched_getaffinity(0))[:2]
    with ThreadPoolExecutor(2) as pool:
        for _ in range(pairs):
            watched, alone = pool.map(build, ("watched", "alone"), cores)
            ratios.append(watched / alone)
            cores.reverse()
    detail = f"ratios {min(ratios):.3f} to {max(ratios):.3f}"
    results.append(report("a build of 120 files, watched / alone", statistics.median(ratios), "x", 1.02, detail))

    def peak(calls: int) -> float:
        # Two streams of calls, each with a source of its own, all recorded.
        loop = f"seq {calls} | xargs -P2 -I N g++ -O2 -c missingN.cpp 2>errors; true"
        return seconds_and_megabytes(["run", "--fix", "--record=calls.json", "--", "sh", "-c", loop], scratch, 0)[1]

    few, many = peak(1000), peak(100_000)
    results.append(report("memory after 100,000 calls / 1,000", many / few, "x", 1.05, f"{many:.0f} MB"))
    return results


def project(scratch: Path, pairs: int) -> list[bool]:
    def checking(count: int) -> Callable[[], float]:
        folder = scratch / f"project-{count}"
        folder.mkdir()
        for number in range(count):
            (folder / f"k{number}.h").write_text(f"__global__ void k{number}(float* x);\n")
            (folder / f"k{number}.cu").write_text(f'#include "k{number}.h"\n__global__ void k{number}(float* x) {{}}\n')
        rules = "libp.so: $(patsubst %.cu,%.o,$(wildcard *.cu)) ; nvcc -shared $^ -o $@\n%.o: %.cu ; nvcc -c $< -o $@\n"
        (folder / "Makefile").write_text(rules)
        return lambda: seconds([*GPUDOCTOR, "check", str(folder)], scratch)

    return [paired("check PATH, 800 sources / 200", checking(800), checking(200), pairs, 4.4)]


def repair(scratch: Path, micromamba: str, pairs: int) -> list[bool]:
    """A toolchain for a Pascal card with cuRAND. Each install starts with nothing downloaded."""
    from gpudoctor.commands.repair.conda import Conda
    from gpudoctor.engine.lock import read_lock
    from gpudoctor.system.workspace import open_workspace

    (scratch / ".git").mkdir()
    os.chdir(scratch)
    os.environ["XDG_DATA_HOME"] = str(scratch / "data")
    target = ["--assume=gpu=6.1", "--assume=driver=580"]
    seconds([*GPUDOCTOR, "repair", "--yes", "--requires=curand", *target], scratch)
    pins = read_lock(scratch / "gpudoctor.lock").conda
    specs = ["=".join((name, *pin.split()[:2])) for name, pin in pins.items()]

    def ours() -> float:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            started = time.perf_counter()
            with open_workspace(os.environ | {"XDG_DATA_HOME": folder}, 600, False) as workspace:
                Conda(workspace).install(pins, Path(folder, "conda"), 0)
            return time.perf_counter() - started

    def theirs() -> float:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            options = ["-qy", "-r", folder, "-n", "x", "--override-channels", "-c", "conda-forge"]
            return seconds(["env", f"CONDA_PKGS_DIRS={folder}/pkgs", micromamba, "create", *options, *specs], scratch)

    def timing(command: str) -> Callable[[], float]:
        return lambda: seconds([*GPUDOCTOR, command, *target], scratch)

    return [
        paired(f"installing {len(pins)} packages / micromamba", ours, theirs, pairs, 1.3),
        paired("repair with nothing to do / a warm check", timing("repair"), timing("check"), 3 * pairs, 1.5),
    ]


def verify(scratch: Path, pairs: int) -> list[bool]:
    # -arch=native would leave out the PTX.
    arch = subprocess.check_output(["__nvcc_device_query"], text=True).split(",")[0].strip()
    program, record = str(scratch / "launches"), scratch / "record.json"
    seconds(
        ["nvcc", "-std=c++17", f"-arch=sm_{arch}", str(Path(__file__).with_name("launches.cu")), "-o", program], scratch
    )

    def microseconds(*prefix: str) -> float:
        return float(subprocess.run([*prefix, program], capture_output=True, check=True).stdout)

    watched = [(microseconds(*GPUDOCTOR, "verify", f"--record={record}", "--"), microseconds()) for _ in range(pairs)]
    ours, alone = map(statistics.median, zip(*watched, strict=True))
    judged = [each["seconds"] for each in json.loads(record.read_text())["kernels"] if each["verdict"] == "same"]
    return [
        report("a judged kernel, beyond assembling it", statistics.median(judged), " s", 0.3, f"most {max(judged)} s"),
        report("added to another launch", ours - alone, " µs", 10, f"which takes {alone:.2f} µs alone"),
    ]


MEASUREMENTS: dict[str, Callable[[Path, argparse.Namespace], list[bool]]] = {
    "check": lambda scratch, given: check(scratch, given.peer, given.pairs),
    "explain": lambda scratch, given: explain(scratch),
    "fleet": lambda scratch, given: fleet(scratch, given.report, given.pairs),
    "fuzz": lambda scratch, given: fuzz(scratch),
    "inspect": lambda scratch, given: inspect(scratch, given.python, given.peer, given.pairs),
    "operators": lambda scratch, given: operators(scratch, given.pairs),
    "project": lambda scratch, given: project(scratch, given.pairs),
    "repair": lambda scratch, given: repair(scratch, given.peer, given.pairs),
    "verify": lambda scratch, given: verify(scratch, given.pairs),
    "watch": lambda scratch, given: watch(scratch, given.pairs),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=MEASUREMENTS)
    parser.add_argument(
        "--peer", help="cuda-doctor 0.2.0, installed in an environment like ours; cuobjdump; micromamba"
    )
    parser.add_argument("--python", type=Path, help="an environment with a torch for CUDA")
    parser.add_argument("--report", type=Path, help="a saved report of `test`")
    parser.add_argument("--pairs", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = MEASUREMENTS[arguments.what](Path(folder), arguments)
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
