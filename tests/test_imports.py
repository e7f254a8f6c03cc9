"""The shape of the package: which part may use which, what is public, and what a start costs."""

import ast
import re
import subprocess
import sys
import tomllib
from collections import defaultdict
from functools import cache
from graphlib import TopologicalSorter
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
    {"discovery", "bags"},
    {"tables"},
    {"storage", "cluster"},
    {"validation", "stats"},
    {"errors", "compiling"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}

PUBLIC = {
    "daskcaus": "Bags CrossCat DaskcausError DaskcausWarning MIMLCausal MIMLCausalRegressor "
    "MIMLCausalSurvival RESIT column_types connect datasets evaluate "
    "hsic_test label_causes load open_bags plot read_bags read_table report second_opinion submit",
    "daskcaus.plot": "causes coassignment contact_map contacts dose_response effects embedding exemplars "
    "graph instance_scores kind_features kind_map niches row_clusters shares survival traces",
    "daskcaus.datasets": "customer_table digit_bags document_bags paper_system planted_table tissue_images "
    "tumour_cohort",
}

# Imported by name, but their versions are for these packages to choose.
BROUGHT_BY = {
    "distributed": "dask",
    "httpx": "dask-kubernetes",
    "kr8s": "dask-kubernetes",
    "llvmlite": "numba",
}
DISTRIBUTIONS = {"PIL": "pillow", "sklearn": "scikit-learn"}

# Public in spite of their underscores: Python's sys._getframe and named tuples, and a hook of fsspec.
DOCUMENTED_ELSEWHERE = {"_getframe", "_asdict", "_fields", "_replace", "_strip_protocol"}


def part_of(path):
    return path.relative_to(ROOT / "daskcaus").parts[0].removesuffix(".py")


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


@cache
def nodes_of(path):
    return list(ast.walk(ast.parse(path.read_text("utf-8"))))


def imported_by(path):
    """Every dotted name that a module imports: at its top, inside its functions, or only for types."""
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in nodes_of(path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def foreign_private_members(nodes):
    """The private members that a module uses on objects other than self, and that its own classes lack."""
    own, used = set(), []
    for node in nodes:
        if isinstance(node, ast.ClassDef):
            own |= {each.name for each in node.body if isinstance(each, ast.FunctionDef)}
            own |= {ast.unparse(each.target) for each in node.body if isinstance(each, ast.AnnAssign)}
        elif isinstance(node, ast.Attribute) and is_private(node.attr):
            if ast.unparse(node.value) not in ("self", "cls", "super()"):
                used.append(node.attr)
            elif isinstance(node.ctx, ast.Store):
                own.add(node.attr)
    return set(used) - own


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


def test_no_modules_import_each_other_in_a_circle():
    modules = set(map(name_of, MODULES))
    graph = {
        name_of(path): {name if name in modules else name.rpartition(".")[0] for name in imported_by(path)}
        for path in MODULES
    }
    TopologicalSorter(graph).prepare()  # Raises a CycleError that names the modules.


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path in MODULES:
        for node in nodes_of(path):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(name_of(path))
    assert not {name: modules for name, modules in homes.items() if len(modules) > 1}


def test_no_module_uses_the_private_members_of_another():
    trespasses = []
    for path in MODULES:
        members = foreign_private_members(nodes_of(path)) - DOCUMENTED_ELSEWHERE
        imports = [name for name in imported_by(path) if any(map(is_private, name.split(".")))]
        trespasses += [f"{name_of(path)} uses {name}" for name in [*members, *imports]]
    assert not trespasses


def test_a_module_may_use_only_the_private_members_that_it_defines():
    code = "class A:\n def _f(self): self._x = self._y\ndef g(a, b): return a._f(), a._x, b._y, b.c._z"
    assert foreign_private_members(ast.walk(ast.parse(code))) == {"_y", "_z"}


def test_what_is_imported_is_declared_and_what_is_declared_is_imported():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]

    def names(requirements):
        return {re.match(r"[\w-]+", each)[0].lower().replace("_", "-") for each in requirements}

    required = names(project["dependencies"])
    optional = names(each for extra in project["optional-dependencies"].values() for each in extra)
    tops = {name.partition(".")[0] for path in MODULES for name in imported_by(path)}
    used = names(DISTRIBUTIONS.get(top, top) for top in tops - sys.stdlib_module_names - {"daskcaus"})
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
