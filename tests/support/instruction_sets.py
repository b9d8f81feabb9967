"""Repeats a loop's body under every instruction set that this CPU has. See `test_instruction_sets.py`."""

from fastvote import _fastvote_core as core


def each_instruction_set():
    names = core.instruction_sets()
    try:
        for name in names:
            core.force_instruction_set(name)
            yield name
    finally:
        core.force_instruction_set(names[0])
