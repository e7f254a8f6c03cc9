"""Programs and command lines that worked with a release keep working. `record.py` made the records."""

import json

import pytest

from . import RELEASES
from .interface import arguments_of, broken_calls, broken_commands, commands, python_names

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


@each_release
def test_names_and_arguments_are_kept(release):
    released, present = json.loads((release / "python.json").read_text("utf-8")), python_names()
    faults = [f"{name} is gone" for name in released if name not in present]
    for name, arguments in released.items():
        if name in present and arguments is not None:
            found = ["is no function"] if present[name] is None else broken_calls(arguments, present[name])
            faults += [f"{name}: {fault}" for fault in found]
    assert not faults


@each_release
def test_commands_and_flags_are_kept(release):
    released, present = json.loads((release / "commands.json").read_text("utf-8")), commands()
    faults = [f"daskcaus {name} is gone" for name in released if name not in present]
    for name in released.keys() & present.keys():
        faults += [f"daskcaus {name}: {fault}" for fault in broken_commands(released[name], present[name])]
    assert not faults


@pytest.mark.parametrize(
    ("later", "is_broken"),
    [
        (lambda a, b=1, *, new=2, c=3: None, False),
        (lambda a=0, b=1, *, c=3: None, False),
        (lambda a, renamed=1, *, c=3: None, True),
        (lambda a, b=1: None, True),
        (lambda a, new=2, b=1, *, c=3: None, True),
        (lambda a, *, b=1, c=3: None, True),
        (lambda a, b, *, c=3: None, True),
        (lambda a, b=1, *, c=3, new: None, True),
    ],
)
def test_only_additions_to_a_function_pass(later, is_broken):
    released = arguments_of(lambda a, b=1, *, c=3: None)
    assert any(broken_calls(released, arguments_of(later))) == is_broken


def test_only_additions_to_a_command_pass():
    flag = {"values": 1, "repeats": False, "required": False, "choices": ["a", "b"]}
    assert not any(broken_commands({"-x": flag}, {"-x": flag | {"choices": list("abc")}, "-y": flag}))
    assert any(broken_commands({"-x": flag}, {"-y": flag}))
    for change in [{"values": 0}, {"required": True}, {"choices": ["a"]}]:
        assert any(broken_commands({"-x": flag}, {"-x": flag | change}))
