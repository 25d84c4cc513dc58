"""The longest builds never wait for a core, and the others leave them theirs."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from gpudoctor.model.options import Options
from gpudoctor.plan.configure import configure
from gpudoctor.probe.machine import probe_machine
from gpudoctor.rules.book import bundled
from gpudoctor.system.slots import CompilerSlots
from gpudoctor.system.workspace import open_workspace
from gpudoctor.trials.run import run_trial
from support import environment, needs


def test_a_slot_that_is_taken_at_once_is_made_up_for():
    slots, started = CompilerSlots(1), threading.Event()

    def build():
        with slots.taking_one(at_once=False):
            started.set()

    short, longest = slots.taking_one(at_once=False), slots.taking_one(at_once=True)
    short.__enter__()
    with longest:
        threading.Thread(target=build, daemon=True).start()
        short.__exit__(None, None, None)
        assert not started.wait(0.2)
    assert started.wait(60)


@needs("nvcc")
@pytest.mark.parametrize("name", ["heavy", "stdlib"])
def test_the_trials_that_end_last_are_built_while_every_slot_is_taken(name):
    with open_workspace(environment(), 120, use_cache=False) as opened, ThreadPoolExecutor(1) as pool:
        workspace = replace(opened, compiler_slots=CompilerSlots(1))
        facts = probe_machine(Options(), workspace)
        with workspace.compiler_slots.taking_one(at_once=False):
            running = pool.submit(run_trial, bundled().trials[name], configure(facts, "Debug"), facts, workspace)
            assert [outcome.failed for outcome in running.result(timeout=120)] == [False]
