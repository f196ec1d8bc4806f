"""Turns values into the JSON that is stored, and back.

Every stored field is listed by name, so renaming one in the code cannot change the format
unnoticed. A field that an item lacks takes its default.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Shape:
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


AS_IS = Shape(lambda value: value, lambda stored: stored)


def fields_of(kind: Callable[..., Any], plain: str = "", /, **nested: Shape) -> Shape:
    """An object, with the fields that are JSON as they are, and those that have a shape."""
    shapes = dict.fromkeys(plain.split(), AS_IS) | nested

    def write(value: Any) -> Any:
        return value and {name: shape.write(getattr(value, name)) for name, shape in shapes.items()}

    def read(stored: Any) -> Any:
        if stored is None:
            return None
        return kind(**{name: shapes[name].read(stored[name]) for name in shapes if name in stored})

    return Shape(write, read)


def many(shape: Shape = AS_IS) -> Shape:
    return Shape(
        lambda values: [shape.write(value) for value in values],
        lambda stored: tuple(shape.read(value) for value in stored),
    )


def one_of(kinds: Mapping[str, tuple[type, Shape]]) -> Shape:
    """An object of any of these kinds, stored with its kind's name under "is"."""
    by_class = {kind: (name, shape) for name, (kind, shape) in kinds.items()}

    def write(value: Any) -> Any:
        name, shape = by_class[type(value)]
        return {"is": name, **shape.write(value)}

    return Shape(write, lambda stored: kinds[stored["is"]][1].read(stored))


def variant(kind: type, plain: str = "", /, **nested: Shape) -> tuple[type, Shape]:
    return kind, fields_of(kind, plain, **nested)
