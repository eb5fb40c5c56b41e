"""BOUT++'s input file."""

import ast
import configparser
import operator
from collections.abc import Callable
from contextlib import suppress
from math import pi
from pathlib import Path

_OPERATIONS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def read_options(folder: Path) -> dict[str, str]:
    """`section:name` -> text, from BOUT.inp, or else BOUT.settings."""
    parser = configparser.ConfigParser(
        allow_no_value=True, delimiters="=", strict=False, interpolation=None, default_section="\n"
    )
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    for path in (folder / "BOUT.inp", folder / "BOUT.settings"):
        if path.is_file():
            lines = path.read_text("utf-8-sig", "replace").splitlines()
            with suppress(configparser.Error):  # what came before a broken line is still of use
                parser.read_file(["[:]", *(line.partition("#")[0].strip() for line in lines)])
            break
    return {
        f"{section}:{name}".lstrip(":"): (text or "").strip("\"'")
        for section in parser.sections()
        for name, text in parser[section].items()
    }


def option_numbers(options: dict[str, str]) -> dict[str, float]:
    """The options that are numbers, or arithmetic on numbers and other options."""
    known: dict[str, float] = {}

    def value(node: ast.expr, section: str) -> float:
        if isinstance(node, ast.Constant) and type(node.value) in (int, float):
            return float(node.value)  # type: ignore[arg-type]
        if isinstance(node, ast.Name):
            name = node.id.replace("__", ":")
            scoped = f"{section}:{name}"
            return pi if name == "pi" else known[scoped if scoped in options else name]
        if isinstance(node, ast.UnaryOp):
            return _OPERATIONS[type(node.op)](value(node.operand, section))
        if isinstance(node, ast.BinOp):
            return _OPERATIONS[type(node.op)](value(node.left, section), value(node.right, section))
        raise ValueError

    for _ in range(4):  # an option may refer to one that comes later
        for key in options.keys() - known.keys():
            text = options[key][:200].replace("^", "**").replace(":", "__")
            with suppress(SyntaxError, ValueError, KeyError, ArithmeticError, TypeError):
                known[key] = float(value(ast.parse(text, mode="eval").body, key.rpartition(":")[0]))
    return {key: known[key] for key in options if key in known}
