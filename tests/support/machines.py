"""Facts for the rules' tests: a healthy machine, and ways to vary it."""

from dataclasses import replace
from pathlib import Path

from gpudoctor.engine.judge import judge
from gpudoctor.model.facts import CMake, Driver, Facts, Gpu, Host, Nvrtc, Outcome, Python, Request, System, Toolkit
from gpudoctor.model.options import Options
from gpudoctor.report.formats import Reporter
from gpudoctor.report.machine import outline
from gpudoctor.rules import assume
from gpudoctor.rules.book import bundled

TRIALS = ("stdlib", "heavy", "ieee", "store-merging")
HEALTHY = Facts(
    system=System("Debian 13", ("debian",), "x86_64", "2.41"),
    toolkit=Toolkit(
        "ok",
        path="/cuda/bin/nvcc",
        found_by="PATH",
        version="13.5.37",
        include="/cuda/include",
        archs=("75", "80", "86", "89", "90", "90a", "100", "100f", "103", "120"),
        standards=(3, 11, 14, 17, 20),
        max_gcc=15,
        max_clang=20,
    ),
    host=Host("ok", path="/bin/g++", found_by="nvcc's default", cxx="/bin/g++", family="gcc", version="14.3.0"),
    nvrtc=Nvrtc("ok", version="13.5", archs=(75, 90, 120)),
    driver=Driver("ok", path="/lib/libcuda.so.1", version="620.1", cuda="13.5", kernel_module="620.1", physical_gpus=1),
    gpus=(Gpu(0, "H100", 90),),
    cmake=CMake("ok", version="3.31.0"),
    python=Python("ok", path="/bin/python3", cupy={"cupy-cuda13x": "14.0"}),
    request=Request(),
    trials=tuple(Outcome(name, "Release", "passed") for name in TRIALS),
)


def machine(assumed="", **changes):
    """A dict changes the fields of that fact; `assumed` is like "gcc=5.4 nvcc=8.0"."""
    facts = HEALTHY
    for name, change in changes.items():
        if isinstance(change, dict) and name not in ("environment", "libraries", "packages"):
            facts = replace(facts, **{name: replace(getattr(facts, name), **change)})
        else:
            facts = replace(facts, **{name: change})
    return assume.apply(facts, assume.parse_assumptions(assumed.split()), bundled())


def machine_of(example):
    """The facts of a rule's example."""
    replaced = {outcome.trial for outcome in example.outcomes}
    trials = (*example.outcomes, *(outcome for outcome in HEALTHY.trials if outcome.trial not in replaced))
    return machine(example.assumed, **{"trials": trials, **(example.changes or {})})


def failing(trial, output, status="build-failed", *more):
    others = tuple(outcome for outcome in HEALTHY.trials if outcome.trial != trial)
    return (Outcome(trial, "Release", status, output), *more, *others)


def verdict(facts, **options):
    return judge(facts, Options(**options), bundled())


def severities(facts, **options):
    return {finding.id: finding.severity for finding in verdict(facts, **options).findings}


def save(name, facts, encoding="utf-8"):
    Path(name).write_text(Reporter("json", outline).render(verdict(facts), False), encoding=encoding)
    return name
