"""Finds and reads the SAM project that this package came with."""

from pathlib import Path
from typing import Any

import yaml

PACKAGE = Path(__file__).parents[1]


def project_root() -> Path:
    """The wheel carries a copy of the project. In a checkout, the package is inside it."""
    packaged = PACKAGE / "project"
    return packaged if packaged.is_dir() else PACKAGE.parents[2]


def read_template(root: Path) -> Any:
    """template.yaml, with each short form such as `!Ref X` spelled as {"Ref": "X"}."""
    return yaml.load((root / "template.yaml").read_bytes(), _TemplateLoader)


class _TemplateLoader(yaml.SafeLoader):
    pass


def _intrinsic(loader: yaml.SafeLoader, name: str, node: yaml.Node) -> Any:
    value: Any = node.value
    if isinstance(node, yaml.SequenceNode):
        value = loader.construct_sequence(node, deep=True)
    elif isinstance(node, yaml.MappingNode):
        value = loader.construct_mapping(node, deep=True)
    return {name if name in ("Ref", "Condition") else f"Fn::{name}": value}


_TemplateLoader.add_multi_constructor("!", _intrinsic)
