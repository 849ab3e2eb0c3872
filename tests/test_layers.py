"""The architecture, read from the source: who may import whom."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LAYERS = [
    {"errors", "arrays", "trees", "settings"},
    {"backends"},
    {"grids"},
    {"quadrature"},
    {"solve"},
    {"measures"},
    {"model"},
    {"io"},
    {"data"},
    {"queries"},
    {"selection"},
    {"fit"},
    {"studies"},
    {"frontends"},
    # The package's public names and `python -m mpimap` stand on everything else.
    {"__init__", "__main__"},
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer}
SOURCES = {
    path.relative_to(ROOT): path.read_text(encoding="utf-8")
    for path in sorted((ROOT / "mpimap").rglob("*.py"))
}


def imported_names(path, source):
    """The absolute name of everything that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), ".".join(path.parts[:-1]))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def layer_of(path):
    return path.parts[1].removesuffix(".py")


def upward_imports(path, source):
    for name in imported_names(path, source):
        package, _, inside = name.partition(".")
        if package == "mpimap" and inside != "__version__":
            height = HEIGHT.get(inside.partition(".")[0], HEIGHT["__init__"])
            if height > HEIGHT[layer_of(path)]:
                yield f"{path} imports {name}"


def test_every_module_has_a_layer():
    assert {layer_of(path) for path in SOURCES} <= set(HEIGHT)


def test_imports_point_down():
    assert [line for item in SOURCES.items() for line in upward_imports(*item)] == []


@pytest.mark.parametrize(
    "source",
    [
        "import mpimap.fit.pipeline",
        "from mpimap import fit",
        "from mpimap import Density",
        "from ..io import source",
        "def late():\n    from .. import queries",
    ],
)
def test_an_upward_import_is_noticed(source):
    assert len(list(upward_imports(Path("mpimap/model/example.py"), source))) == 1


def test_only_the_mixtures_folder_knows_its_parts():
    """Others build it, or read it from a file, and then see only the measure's protocol."""
    outside = {
        name.rpartition(".")[0]
        for path, source in SOURCES.items()
        for name in imported_names(path, source)
        if name.startswith("mpimap.measures.student") and "student" not in path.parts
    }
    assert outside == {
        f"mpimap.measures.student.{name}" for name in ("blend", "censored", "ensemble", "growth")
    }


@pytest.mark.parametrize("library", ["mpi4py", "petsc4py"])
def test_one_back_end_file_imports(library):
    importers = [
        path
        for path, source in SOURCES.items()
        if any(name.partition(".")[0] == library for name in imported_names(path, source))
    ]
    assert [layer_of(path) for path in importers] == ["backends"], importers
