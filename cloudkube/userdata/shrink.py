"""Makes Python source smaller, with the same meaning, so that user-data fits EC2's 16 KB."""

import ast
import builtins
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, product
from keyword import iskeyword
from string import ascii_lowercase, ascii_uppercase

_STRING = r"""b?'(?:\\.|[^'\\\n])*'|b?"(?:\\.|[^"\\\n])*\""""
_TOKEN = re.compile(rf"{_STRING}|\.\w+|\b([A-Za-z_]\w*)|(?<=\W) | (?=[^\w'\"])")
_COMPOUND = re.compile(r"(if|elif|else|for|while|with|try|except|finally|def|class)\b|@")


@dataclass(frozen=True)
class Definition:
    """One top-level statement, without docstrings, comments and annotations."""

    name: str
    text: str
    uses: tuple[str, ...]
    locals: tuple[str, ...]
    fixed: frozenset[str]
    """Names that must keep their spelling: keyword arguments, and the members of classes."""

    @classmethod
    def of(cls, name: str, statement: ast.stmt) -> "Definition":
        reader = _Reader()
        text = ast.unparse(reader.visit(statement))
        reader.bound.pop(name, None)
        return cls(name, text, tuple(reader.uses), tuple(reader.bound), frozenset(reader.fixed))


class _Reader(ast.NodeTransformer):
    """Takes out what running does not need, and notes the names that it meets."""

    def __init__(self) -> None:
        self.uses: list[str] = []
        self.bound: dict[str, None] = {}
        self.fixed: set[str] = set()
        self.keeps_fields = False

    def visit_Name(self, node: ast.Name) -> ast.AST:
        self.uses.append(node.id)
        if isinstance(node.ctx, ast.Store):
            self.bound[node.id] = None
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        node.value = self.visit(node.value)
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        self.bound[node.arg] = node.annotation = None
        return node

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        self.fixed.add(node.arg or "")
        return self.generic_visit(node)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        if node.name:
            self.bound[node.name] = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if self.keeps_fields:
            # A named tuple needs its fields annotated, but not truthfully.
            node.annotation = ast.Name("object", ast.Load())
            return self.generic_visit(node)
        if node.value:
            return self.generic_visit(ast.Assign([node.target], node.value, lineno=node.lineno))
        return ast.Pass()

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self.bound[node.name] = node.returns = None
        return self._visit_body(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self.fixed.update(filter(None, map(defined_name, node.body)))
        self.fixed.update(ast.unparse(t) for s in node.body if isinstance(s, ast.Assign) for t in s.targets)
        self.keeps_fields = any(getattr(base, "id", "") == "NamedTuple" for base in node.bases)
        return self._visit_body(node)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        """As a call of str.format: each Python writes f-strings its own way, some in ways 3.9 refuses."""
        values: list[ast.expr] = []

        def template(parts: list[ast.expr]) -> str:
            text = ""
            for part in parts:
                if isinstance(part, ast.FormattedValue):
                    values.append(self.visit(part.value))
                    conversion = f"!{part.conversion:c}" if part.conversion > 0 else ""
                    form = (
                        f":{template(part.format_spec.values)}"
                        if isinstance(part.format_spec, ast.JoinedStr)
                        else ""
                    )
                    text += f"{{{conversion}{form}}}"
                elif isinstance(part, ast.Constant):
                    text += str(part.value).replace("{", "{{").replace("}", "}}")
            return text

        return ast.Call(ast.Attribute(ast.Constant(template(node.values)), "format"), values, [])

    def _visit_body(self, node: ast.FunctionDef | ast.ClassDef) -> ast.AST:
        if ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
        self.generic_visit(node)
        node.body = [statement for statement in node.body if not isinstance(statement, ast.Pass)] or [
            ast.Pass()
        ]
        return node


def defined_name(statement: ast.stmt) -> str | None:
    match statement:
        case (
            ast.FunctionDef(name=name)
            | ast.ClassDef(name=name)
            | ast.Assign(targets=[ast.Name(id=name)])
            | ast.AnnAssign(target=ast.Name(id=name))
        ):
            return name
    return None


def shrink(definitions: list[Definition], imported: Iterable[str]) -> str:
    """Top-level names become capitals and each definition's own names small letters, so none can clash."""
    fixed = {*imported, *dir(builtins)}.union(*(definition.fixed for definition in definitions))
    popularity = Counter(name for definition in definitions for name in definition.uses)
    own = sorted((d.name for d in definitions if d.name not in fixed), key=lambda name: -popularity[name])
    shared = dict(zip(own, _short_names(ascii_uppercase, fixed), strict=False))
    lines = []
    for definition in definitions:
        local = [name for name in definition.locals if name not in fixed and name not in shared]
        names = shared | dict(zip(local, _short_names(ascii_lowercase, fixed), strict=False))
        for line in filter(None, definition.text.split("\n")):
            code = line.lstrip(" ")
            lines.append(((len(line) - len(code)) // 4, _rename(code, names)))
    return _join(lines)


def _short_names(letters: str, taken: set[str]) -> Iterator[str]:
    names = ("".join(name) for length in count(1) for name in product(letters, repeat=length))
    return (name for name in names if name not in taken and not iskeyword(name))


def _rename(code: str, names: dict[str, str]) -> str:
    """Also drops the spaces around punctuation."""
    return _TOKEN.sub(lambda token: names.get(token[1], token[1]) if token[1] else token[0].strip(" "), code)


def _join(lines: list[tuple[int, str]]) -> str:
    """Simple statements share a line, and a block of only those follows its colon."""
    joined: list[tuple[int, str]] = []
    for depth, code in lines:
        if joined and joined[-1][0] == depth and not any(map(_COMPOUND.match, (code, joined[-1][1]))):
            joined[-1] = depth, f"{joined[-1][1]};{code}"
        else:
            joined.append((depth, code))
    text = ""
    for index, (depth, code) in enumerate(joined):
        is_whole_block = index and joined[index - 1][0] < depth > (joined[index + 1 :] or [(0, "")])[0][0]
        text += code if is_whole_block and not _COMPOUND.match(code) else f"\n{' ' * depth}{code}"
    return text + "\n"
