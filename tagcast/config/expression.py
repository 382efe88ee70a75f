"""Safe arithmetic on tags, for calculated inputs and the `running` condition."""

import ast
import re
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainValidator

MAX_LENGTH = 500

_BRACED = re.compile(r"\{([^{}]+)\}")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
    ast.USub: np.negative, ast.UAdd: np.positive, ast.Not: np.logical_not,
    ast.And: np.logical_and, ast.Or: np.logical_or,
    ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal,
    ast.Eq: np.equal, ast.NotEq: np.not_equal,
}  # fmt: skip
_FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.abs, "sqrt": np.sqrt, "log": np.log, "exp": np.exp, "min": np.minimum, "max": np.maximum,
}  # fmt: skip


class Expression:
    """A formula that is walked, never executed. Odd tag names go in braces.

    >>> Expression("{CaO %} / sio2")({"CaO %": np.array([10.0]), "sio2": np.array([5.0])})
    array([2.])
    """

    def __init__(self, text: object) -> None:
        if not isinstance(text, str) or len(text) > MAX_LENGTH:
            raise ValueError(f"expected a formula of at most {MAX_LENGTH} characters, in quotes")
        self.text = text
        self.tags: list[str] = []
        if "#" in _BRACED.sub("", text):  # Python would drop the rest as a comment
            raise ValueError(f"expected braces around a name with #, such as {{Pump#1}}, got {text!r}")
        try:
            quoted = _BRACED.sub(lambda name: repr(name[1]), re.sub(r"[\r\n]", " ", text).strip())
            self._tree = ast.parse(quoted, mode="eval").body
            for node in ast.walk(self._tree):
                if isinstance(node, ast.Name):  # as typed: Python respells letters such as µ
                    node.id = ast.get_source_segment(quoted, node) or node.id
            self._walk(self._tree, self._note)
        except (SyntaxError, RecursionError, OverflowError):
            raise ValueError(f"expected a formula such as 'cao / sio2' or 'speed > 0.5', got {text!r}") from None
        if not self.tags:
            raise ValueError(f"expected a formula that uses a tag, got {text!r}")

    def __call__(self, values: Mapping[str, NDArray[np.float64]]) -> NDArray[np.float64]:
        """NaN where a tag has no value or the result is not finite."""
        result = self._walk(self._tree, values.__getitem__)
        known = np.isfinite([result, *(values[tag] for tag in self.tags)]).all(axis=0)
        return np.where(known, result, np.nan)

    def _note(self, tag: str) -> float:
        if tag not in self.tags:
            self.tags.append(tag)
        return 1.0

    def _walk(self, node: ast.expr, read: Callable[[str], Any]) -> Any:
        def apply(function: Callable[..., Any], *parts: ast.expr) -> Any:
            operands = [self._walk(part, read) for part in parts]
            with np.errstate(all="ignore"):
                result = function(*operands) if len(parts) == 1 else reduce(function, operands)
            # A step with no value, such as 1 / 0, stays so, unless another side of `and` or `or` decides the result.
            sides = np.array(np.broadcast_arrays(*operands))
            known = np.isfinite(sides).all(axis=0)
            if function in (np.logical_and, np.logical_or):
                known |= (np.isfinite(sides) & ((sides != 0) == (function is np.logical_or))).any(axis=0)
            return np.where(known, result, np.nan)

        match node:
            case ast.Name(id=tag) | ast.Constant(value=str(tag)):
                return read(tag)
            case ast.Constant(value=int(number) | float(number)):
                return float(number)
            case ast.BinOp(op=op) if type(op) in _OPERATORS:
                return apply(_OPERATORS[type(op)], node.left, node.right)
            case ast.UnaryOp(op=unary) if type(unary) in _OPERATORS:
                return apply(_OPERATORS[type(unary)], node.operand)
            case ast.BoolOp():
                return apply(_OPERATORS[type(node.op)], *node.values)
            case ast.Compare(ops=[test]) if type(test) in _OPERATORS:
                return apply(_OPERATORS[type(test)], node.left, *node.comparators)
            case ast.Call(func=ast.Name(id=name), keywords=[]) if name in _FUNCTIONS:
                if len(node.args) == _FUNCTIONS[name].nin:
                    return apply(_FUNCTIONS[name], *node.args)
        raise ValueError(
            f"{ast.unparse(node)!r} is not allowed; expected tags, numbers, + - * / **, single comparisons, "
            "and, or, not, abs(a), sqrt(a), log(a), exp(a), min(a, b) or max(a, b)"
        )


Formula = Annotated[Expression, PlainValidator(Expression)]
