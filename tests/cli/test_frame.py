"""What all commands share: help, exit statuses, one-line errors and the options for computing."""

import os
import subprocess
import sys
import warnings
from contextlib import nullcontext

import click
import pytest
from click.testing import CliRunner

from daskcaus.cli import COMMANDS, main
from daskcaus.cli.options import compute_options
from daskcaus.cluster import connection, fan_out
from daskcaus.errors import DaskcausWarning, InputError

from ..waiting import free_port


@pytest.fixture
def run(monkeypatch):
    """Run a function as the body of a command that computes."""

    def run(body, *arguments):
        command = click.command("try")(compute_options(body))
        monkeypatch.setattr(type(main), "get_command", lambda *_: command)
        return CliRunner().invoke(main, ["try", *arguments])

    return run


def say_where(seed, cluster):
    with cluster():
        click.echo(f"{seed} {fan_out(os.getpid, [()], stage='ask') == [os.getpid()]}")


def test_help_lists_every_command_and_loads_nothing_heavy():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "daskcaus", "--help"], capture_output=True, text=True
    )
    assert ran.returncode == 0
    assert all(f"  {name} " in ran.stdout for name in COMMANDS)
    imported = {line.split("|")[-1].strip() for line in ran.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "pandas", "dask", "sklearn", "numba"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(name):
    result = CliRunner().invoke(main, [name, "--help"])
    assert result.exit_code == 0
    assert result.stdout.startswith(f"Usage: daskcaus {name}")


def test_a_misspelt_command_gets_the_nearest():
    result = CliRunner().invoke(main, ["ingets"])
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "Did you mean 'ingest'?" in result.stderr


def test_work_goes_to_threads_or_to_the_scheduler_given(run, two_workers):
    assert run(say_where, "--workers", "0").stdout == "0 True\n"
    assert run(say_where, "--seed", "7", "--scheduler", two_workers.scheduler_address).stdout == "7 False\n"


@pytest.mark.parametrize(
    ("n_values", "arguments", "is_started"),
    [(1e3, [], False), (1e9, [], True), (1e3, ["--workers", "2"], True), (1e9, ["--workers", "0"], False)],
)
def test_a_small_job_starts_no_workers_unless_asked(run, monkeypatch, n_values, arguments, is_started):
    started = []
    monkeypatch.setattr(connection, "connect", lambda *_, **size: nullcontext(started.append(size)))

    def compute(seed, cluster):
        with cluster(n_values):
            pass

    assert run(compute, *arguments).exit_code == 0
    assert bool(started) == is_started


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--seed", "-1"], "Invalid value for '--seed'"),
        (["--workers", "2", "--scheduler", "127.0.0.1:1"], "drop them or --scheduler"),
        (["--memory-limit", "lots"], "such as '4GB'"),
        (["--scheduler", f"127.0.0.1:{free_port()}", "--timeout", "0.2"], "No Dask scheduler answered"),
    ],
)
def test_bad_options_give_one_line_and_status_2(run, arguments, message):
    result = run(say_where, *arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_warnings_and_errors_are_one_line_each(run):
    def complain(seed, cluster):
        warnings.warn("Two bags are empty.", DaskcausWarning, stacklevel=1)
        raise InputError("Line 3\nis short.")

    result = run(complain)
    assert (result.exit_code, result.stderr) == (2, "Warning: Two bags are empty.\nError: Line 3 is short.\n")


def test_a_bug_is_not_passed_off_as_bad_input(run):
    assert isinstance(run(lambda seed, cluster: 1 / 0).exception, ZeroDivisionError)
