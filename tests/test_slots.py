"""The longest build never waits for a core, and the others leave it one."""

import threading

from gpudoctor.system.slots import CompilerSlots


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
