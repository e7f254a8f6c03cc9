"""The shape of the package: which part may import which, what is public, and what a start costs."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest

import daskcaus as dc

ROOT = Path(__file__).parents[1]
MODULES = sorted((ROOT / "daskcaus").rglob("*.py"))

# A part imports only from the layers below its own, as docs/architecture.md describes.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"__init__", "plot"},
    {"report"},
    {"bridge", "loading", "datasets"},
    {"miml", "crosscat"},
    {"independence", "bags"},
    {"tables"},
    {"storage", "cluster"},
    {"validation", "kernels"},
    {"errors"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}

PUBLIC = {
    "daskcaus": "Bags CrossCat DaskcausError DaskcausWarning MIMLCausal RESIT connect datasets evaluate "
    "hsic_test label_causes load open_bags plot read_bags read_table report second_opinion submit",
    "daskcaus.plot": "causes coassignment exemplars graph instance_scores row_clusters traces",
    "daskcaus.datasets": "customer_table digit_bags document_bags paper_system planted_table",
}

# Imported by name, but their versions are for these packages to choose.
BROUGHT_BY = {
    "distributed": "dask",
    "httpx": "dask-kubernetes",
    "kr8s": "dask-kubernetes",
    "llvmlite": "numba",
}


def part_of(path):
    return path.relative_to(ROOT / "daskcaus").parts[0].removesuffix(".py")


def imported_by(path):
    """Every dotted name that a module imports, at its top or inside its functions."""
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_every_part_has_a_layer():
    assert {part_of(path) for path in MODULES} == set(DEPTH)


def test_imports_point_down():
    upward = []
    for path in MODULES:
        for name in imported_by(path):
            top, part, *_ = *name.split("."), "__init__"
            own, other = part_of(path), part if part in DEPTH else "__init__"
            if top == "daskcaus" and other != own and DEPTH[other] <= DEPTH[own]:
                upward.append(f"{path.relative_to(ROOT)} imports {name}")
    assert not upward


def test_what_is_imported_is_declared_and_what_is_declared_is_imported():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]

    def names(requirements):
        return {re.match(r"[\w-]+", each)[0].lower().replace("_", "-") for each in requirements}

    required = names(project["dependencies"])
    optional = names(each for extra in project["optional-dependencies"].values() for each in extra)
    tops = {name.partition(".")[0] for path in MODULES for name in imported_by(path)}
    providers = packages_distributions()
    used = names(providers.get(top, [top])[0] for top in tops - sys.stdlib_module_names - {"daskcaus"})
    assert used - optional - set(BROUGHT_BY) == required
    assert set(BROUGHT_BY.values()) <= required | optional


@pytest.mark.parametrize("module", [dc, dc.plot, dc.datasets], ids=lambda module: module.__name__)
def test_the_public_names(module):
    assert sorted(module.__all__) == PUBLIC[module.__name__].split()
    assert [name for name in module.__all__ if not getattr(module, name).__doc__] == []


def test_report_stays_a_function_once_its_package_is_imported():
    import daskcaus.report.page  # noqa: F401

    assert callable(dc.report)


@pytest.mark.parametrize(
    ("code", "allowed"),
    [
        ("import daskcaus", {"daskcaus", "lazy_loader"}),
        (
            "from daskcaus.cli import main; main(['--help'], standalone_mode=False)",
            {"daskcaus", "lazy_loader", "click"},
        ),
    ],
    ids=["import", "help"],
)
def test_starting_loads_no_heavy_dependency(code, allowed):
    script = f"import sys; before = set(sys.modules); {code}; print(*set(sys.modules) - before)"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    loaded = {name.partition(".")[0] for name in ran.stdout.splitlines()[-1].split()}
    assert loaded - sys.stdlib_module_names == allowed
