"""The health of a machine's GPUs, and what a cluster expects of a node."""

from collections.abc import Iterator
from dataclasses import replace

from gpudoctor.checks.examples import machine
from gpudoctor.model.facts import Facts, Gpu
from gpudoctor.model.options import Options
from gpudoctor.model.report import Remedy
from gpudoctor.model.rule import Example, RemedyTemplate, Rule, RuleMatch, seen

_MEMORY_ERRORS = "https://docs.nvidia.com/deploy/a100-gpu-mem-error-mgmt/index.html"
_PAGE_RETIREMENT = "https://docs.nvidia.com/deploy/dynamic-page-retirement/index.html"
# A GPU can retire 64 pages in its life. NVIDIA's diagnostics have failed one from 60 on.
_TOO_MANY_RETIRED_PAGES = 60
_FIND_LOST_GPUS = (
    Remedy.running(
        "compare the bus's list with the driver's",
        ["lspci", "-d", "10de:"],
        ["nvidia-smi", "-L"],
        then=", and look for Xid 79 in dmesg",
    ),
    Remedy("in a job or a container, ask for all of the node's GPUs"),
)
TEST_WRONG_GPU = (
    Remedy.running("drain the node, and test it there", ["gpudoctor", "test", "--suite", "full", "--device", "all"]),
    Remedy.running("if it has DCGM, run NVIDIA's diagnostics too", ["dcgmi", "diag", "-r", "3"]),
)


def _with_gpu(**state: int) -> Example:
    return machine(gpus=(Gpu(0, "NVIDIA A10", 86, **state),))  # type: ignore[arg-type]


def _too_few_gpus(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    # Of a driver that hangs or was not asked, the GPUs are not known.
    if len(facts.gpus) < options.expect_gpus and facts.driver.state not in ("timeout", "unknown"):
        counted, mask = facts.driver.physical_gpus, facts.environment.get("CUDA_VISIBLE_DEVICES")
        match = seen(
            f"CUDA sees {len(facts.gpus)} of {options.expect_gpus}",
            "" if counted is None else f"NVML counts {counted}",
            "" if mask is None else f"CUDA_VISIBLE_DEVICES='{mask}'",
        )
        yield replace(match, remedies=_FIND_LOST_GPUS)


TOO_FEW_GPUS = Rule(
    id="too-few-gpus",
    severity="error",
    subject="gpu",
    title="Fewer GPUs are usable than --expect-gpus asks for",
    cause="A GPU that falls off the bus is simply no longer listed. A scheduler can also hide those of other jobs.",
    function=_too_few_gpus,
    remedy=tuple(RemedyTemplate(each.text) for each in _FIND_LOST_GPUS),
    sources=("https://docs.nvidia.com/deploy/xid-errors/index.html",),
    fires_on=(Example(expect_gpus=2),),
    silent_on=(Example(expect_gpus=1), Example({"gpus": (), "driver": {"state": "timeout"}}, expect_gpus=2)),
)


def _ecc_errors(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    return (seen(f"{gpu.label}: {gpu.ecc_errors} since the driver was loaded") for gpu in facts.gpus if gpu.ecc_errors)


GPU_ECC_ERRORS = Rule(
    id="gpu-ecc-errors",
    subject="gpu",
    title="A GPU has had memory errors that ECC could not correct",
    cause="Such an error ends the program that meets it, and more may follow from the same cells.",
    function=_ecc_errors,
    remedy=(RemedyTemplate("drain the node and reset the GPU; if errors come back, have it replaced"),),
    sources=(_MEMORY_ERRORS,),
    fires_on=(_with_gpu(ecc_errors=2),),
    silent_on=(_with_gpu(ecc_errors=0),),
)


def _remap_pending(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    for gpu in facts.gpus:
        if gpu.remap_pending:
            yield seen(gpu.label)
        elif gpu.retirement_pending:
            yield seen(f"{gpu.label}: a page waits to be retired")


GPU_REMAP_PENDING = Rule(
    id="gpu-remap-pending",
    subject="gpu",
    title="A GPU has bad memory that is still in use",
    cause="A bad row is remapped, or on a GPU before Ampere its page is retired, only when the GPU is reset.",
    function=_remap_pending,
    remedy=(RemedyTemplate("drain the node, and reset the GPU or reboot"),),
    sources=(_MEMORY_ERRORS, _PAGE_RETIREMENT),
    fires_on=(_with_gpu(remap_pending=True), _with_gpu(retirement_pending=True)),
    silent_on=(_with_gpu(remap_pending=False, retirement_pending=False),),
)


def _remap_failed(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    for gpu in facts.gpus:
        if gpu.remap_failed:
            yield seen(f"{gpu.label}: a row could not be remapped")
        elif (gpu.retired_pages or 0) >= _TOO_MANY_RETIRED_PAGES:
            yield seen(f"{gpu.label}: {gpu.retired_pages} pages are retired")


GPU_REMAP_FAILED = Rule(
    id="gpu-remap-failed",
    subject="gpu",
    title="A GPU has run out of spare memory for its bad cells",
    cause="A row could not be remapped, or nearly all the pages that can be retired are. A reset does not mend that.",
    function=_remap_failed,
    remedy=(RemedyTemplate("drain the node, and ask the GPU's vendor to test it for replacement"),),
    sources=(_MEMORY_ERRORS, _PAGE_RETIREMENT),
    fires_on=(_with_gpu(remap_failed=True), _with_gpu(retired_pages=60)),
    silent_on=(_with_gpu(remap_failed=False, retired_pages=59),),
)


def _hardware_slowdown(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    return (RuleMatch((gpu.label,)) for gpu in facts.gpus if gpu.hardware_slowdown)


GPU_HARDWARE_SLOWDOWN = Rule(
    id="gpu-hardware-slowdown",
    subject="gpu",
    title="A GPU's hardware has cut its clocks to half or less",
    cause="It is too hot, or the power supply has pulled its brake. The usual cap on power is not counted.",
    function=_hardware_slowdown,
    remedy=(
        RemedyTemplate("check the cooling and the supply, and see which it is", command="nvidia-smi -q -d PERFORMANCE"),
    ),
    sources=("https://docs.nvidia.com/deploy/nvidia-smi/index.html",),
    fires_on=(_with_gpu(hardware_slowdown=True),),
    silent_on=(_with_gpu(hardware_slowdown=False),),
)


def _deadline_exceeded(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.cut_short:
        yield seen(facts.cut_short)


DEADLINE_EXCEEDED = Rule(
    id="deadline-exceeded",
    severity="error",
    subject="system",
    title="The run did not end by its --deadline",
    cause="Something hangs, or the machine is too busy. What was not tried cannot count as passed.",
    function=_deadline_exceeded,
    remedy=(RemedyTemplate("run it by hand with -vv, which times each command; a first run also fills the cache"),),
    sources=("`gpudoctor manual fleet`",),
    fires_on=(machine(cut_short="after 60 s, it had come to this: Probing the toolchain"),),
    silent_on=(machine(),),
)

GPU_RESULTS_DIFFER = Rule(
    id="gpu-results-differ",
    severity="error",
    subject="fleet",
    title="A GPU computes other bits than its like",
    cause="GPUs of one model, given the same code and inputs, agree to the bit on a deterministic kernel. A small "
    "error passes the comparison with the reference, which has to allow for rounding.",
    remedy=tuple(RemedyTemplate(each.text) for each in TEST_WRONG_GPU),
    sources=("https://docs.nvidia.com/datacenter/dcgm/latest/user-guide/dcgm-diagnostics.html",),
)
