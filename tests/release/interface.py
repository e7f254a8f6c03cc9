"""The public interface as plain data, and the ways in which a later one can break programs."""

import dataclasses
import inspect
import re
import typing

import click

import daskcaus as dc
from daskcaus.cli import main

POSITIONAL = ("positional_only", "positional_or_keyword")
# Inherited members are scikit-learn's to change, but an estimator must go on having them.
INHERITED = ("fit_transform", "get_params", "set_output", "set_params")
OPERATORS = ("__getitem__", "__iter__", "__len__")


def arguments_of(function):
    """For each argument: its name, its kind, and whether a call must give it."""
    return [
        [name, each.kind.name.lower(), each.default is each.empty and not each.kind.name.startswith("VAR")]
        for name, each in inspect.signature(function).parameters.items()
        if name != "self"
    ]


def members_of(kind):
    """The arguments of each public method of a class, and None for each of its other members."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("daskcaus")]
    names = {name for base in own for name in vars(base) if not re.match(r"_|set_\w+_request", name)}
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    members = dict.fromkeys([*fields, *(name for name in INHERITED + OPERATORS if hasattr(kind, name))])
    for name in sorted(names):
        member = getattr(kind, name)
        is_method = inspect.isfunction(member) or inspect.ismethod(member)
        members[name] = arguments_of(member) if is_method else None
    return members


def result_of(function):
    """The class of our own that a function returns, if any."""
    hint = inspect.get_annotations(function).get("return")
    if isinstance(hint, str):
        hint = function.__globals__.get(hint)
    kind = typing.get_origin(hint) or hint
    is_ours = inspect.isclass(kind) and kind.__module__.startswith("daskcaus")
    return kind if is_ours and kind.__name__ not in dc.__all__ else None


def python_names():
    """By dotted name, the arguments of all that can be called, and None for all else."""
    found = {}
    for prefix, module in [("", dc), ("plot.", dc.plot), ("datasets.", dc.datasets)]:
        for name in module.__all__:
            value, path = getattr(module, name), prefix + name
            # Bags are made by functions and class methods, so their constructor is not public.
            is_called = inspect.isfunction(value) or hasattr(value, "get_params")
            found[path] = arguments_of(value) if is_called else None
            if inspect.isclass(value):
                found |= {f"{path}.{member}": each for member, each in members_of(value).items()}
            elif inspect.isfunction(value) and (result := result_of(value)):
                found |= {f"{path}().{member}": each for member, each in members_of(result).items()}
                if issubclass(result, tuple):  # Programs unpack it, so it can't grow either.
                    found[f"{path}() -> ({', '.join(result._fields)})"] = None
    fitted = dc.RESIT().fit(dc.datasets.paper_system(60).variables[["z2", "z3"]])
    return found | {f"RESIT().{name}": None for name in vars(fitted) if name.endswith("_")}


def commands():
    """By command, what each flag and each positional argument (by its place) takes."""
    context = click.Context(main)
    named = {"": main} | {name: main.get_command(context, name) for name in main.list_commands(context)}
    found = {}
    for name, command in named.items():
        found[name], n_arguments = {}, 0
        for each in command.params:
            is_argument = isinstance(each, click.Argument)
            n_arguments += is_argument
            spellings = [f"{n_arguments}: {each.name}"] if is_argument else each.opts + each.secondary_opts
            takes = {
                "values": 0 if getattr(each, "is_flag", False) else each.nargs,
                "repeats": each.multiple,
                "required": each.required,
                "choices": list(getattr(each.type, "choices", [])),
            }
            found[name] |= dict.fromkeys(spellings, takes)
    return found


def broken_calls(released, present):
    """Say how calls that suit the `released` arguments can fail with the `present` ones."""
    before = {name: (place, kind, required) for place, (name, kind, required) in enumerate(released)}
    now = {name: (place, kind, required) for place, (name, kind, required) in enumerate(present)}
    for name, (place, kind, _) in before.items():
        if name not in now:
            yield f"{name} is gone"
        elif now[name][1] != kind:
            yield f"{name} was {kind} and is {now[name][1]}"
        elif kind in POSITIONAL and now[name][0] != place:
            yield f"{name} moved from position {place} to {now[name][0]}"
    for name, (_, _, required) in now.items():
        if required and not (name in before and before[name][2]):
            yield f"{name} has become required"


def broken_commands(released, present):
    """Say how command lines that suit the `released` flags can fail with the `present` ones."""
    for flag, before in released.items():
        if (now := present.get(flag)) is None:
            yield f"{flag} is gone"
        elif now["values"] != before["values"] or before["repeats"] > now["repeats"]:
            yield f"{flag} takes another number of values"
        elif now["choices"] and not set(now["choices"]) >= set(before["choices"] or [None]):
            yield f"{flag} takes fewer choices"
    for flag, now in present.items():
        if now["required"] and not released.get(flag, {}).get("required"):
            yield f"{flag} has become required"
