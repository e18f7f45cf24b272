"""The imports follow the package layout in CONTRIBUTING.md."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from .manual import ROOT


def build_import_graph():
    """Map each module of the package to the package's modules that it imports."""
    graph = {}
    for path in (ROOT / "sklearn_corrnet").rglob("*.py"):
        *packages, name = path.relative_to(ROOT).with_suffix("").parts
        graph[".".join([*packages, name])] = {
            resolve_name("." * node.level + node.module, ".".join(packages))
            for node in ast.walk(ast.parse(path.read_text("utf-8")))
            if isinstance(node, ast.ImportFrom) and node.level
        }
    return graph


def test_imports_are_acyclic_and_follow_the_documented_layers():
    text = (ROOT / "CONTRIBUTING.md").read_text("utf-8")
    table = re.search(r"\| in `sklearn_corrnet/`.*?\n\n", text, re.S)[0]
    depths = {"__init__": 0}
    for depth, row in enumerate(table.splitlines()[2:-1]):
        depths |= dict.fromkeys(re.findall(r"`(\w+)", row.split("|")[1]), depth)
    graph = build_import_graph()
    TopologicalSorter(graph).prepare()
    for module, imported_modules in graph.items():
        for imported in imported_modules:
            assert depths[module.split(".")[1]] <= depths[imported.split(".")[1]], (
                module
            )
