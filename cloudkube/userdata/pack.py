"""Joins the part of `cloudkube.node` that a machine needs into one small program."""

import ast
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from itertools import groupby
from typing import Any

from cloudkube.node.program import Phase, bootstrap
from cloudkube.userdata.shrink import Definition, defined_name, shrink

HEADER = "#!/usr/bin/python3 -I\n# Packed from cloudkube/node.\n"
# Reading a definition rewrites its cached tree, and `up` makes payloads in several threads.
_TREES = threading.Lock()


@dataclass
class _Module:
    statements: dict[str, ast.stmt] = field(default_factory=dict)
    siblings: dict[str, str] = field(default_factory=dict)
    """Imported name -> the node module that it comes from."""
    library: dict[str, set[tuple[str, str]]] = field(default_factory=dict)
    """Imported name -> the standard-library imports that bind it, each as its opening words and a name."""


@cache
def pack_phases(phases: tuple[Phase, ...]) -> str:
    """The bootstrap program that runs these phases."""
    table = ", ".join(f"({name!r}, {function.__name__})" for name, function in phases)
    return pack((bootstrap, *(function for _, function in phases)), f"bootstrap([{table}])")


def pack(functions: tuple[Callable[..., Any], ...], call: str) -> str:
    """The functions and all that they use, ending in `call`, whose value is the exit status."""
    owners: dict[str, str] = {}
    imports: dict[str, set[tuple[str, str]]] = {}
    body: list[Definition] = []

    def include(module_name: str, name: str) -> None:
        module = _read(module_name)
        if name in module.siblings:
            include(module.siblings[name], name)
        elif name in module.library:
            imports.setdefault(name, set()).update(module.library[name])
        elif name in module.statements and owners.get(name) != module_name:
            if name in owners:
                raise ValueError(f"{name} is defined in both node.{owners[name]} and node.{module_name}")
            owners[name] = module_name
            definition = _definition(module_name, name)
            for used in definition.uses:
                include(module_name, used)
            body.append(definition)

    with _TREES:
        for function in functions:
            include(function.__module__.rpartition(".")[2], function.__name__)
    # Plain constants pack best side by side.
    body.sort(key=lambda definition: definition.uses != (definition.name,))
    body.append(Definition.of("exit", ast.parse(f"raise SystemExit({call})").body[0]))
    grouped = groupby(sorted(set().union(*imports.values())), key=lambda entry: entry[0])
    statements = "\n".join(f"{opening} {','.join(name for _, name in group)}" for opening, group in grouped)
    return HEADER + statements + shrink(body, imports)


@cache
def _definition(module_name: str, name: str) -> Definition:
    return Definition.of(name, _read(module_name).statements[name])


@cache
def _read(name: str) -> _Module:
    module = _Module()
    tree = ast.parse(files("cloudkube.node").joinpath(f"{name}.py").read_bytes())
    for statement in tree.body:
        match statement:
            case ast.Import(names=aliases):
                for alias in aliases:
                    module.library.setdefault(alias.name.split(".")[0], set()).add(("import", alias.name))
            case ast.ImportFrom(module=str(source), names=aliases, level=level):
                for alias in aliases:
                    if level:
                        module.siblings[alias.name] = source
                    else:
                        module.library[alias.name] = {(f"from {source} import", alias.name)}
            case ast.Expr(ast.Constant()):
                pass
            case _ if defined := defined_name(statement):
                module.statements[defined] = statement
            case _:
                raise ValueError(
                    f"node/{name}.py:{statement.lineno} must define exactly one name to be packed"
                )
    return module
