"""Reading a YAML file of options."""

from typing import Any

import yaml

from tfhydro.errors import InputError
from tfhydro.formats.files import PathLike, read_text

MAX_YAML_BYTES = 2**18


def read_yaml(path: PathLike) -> dict[str, Any]:
    """A YAML file's top-level mapping. A key that is given twice is an error."""
    text = read_text(path, MAX_YAML_BYTES)
    try:
        _check_node(yaml.compose(text, yaml.SafeLoader), path, [0])
        content = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold 'option: value' lines")
    return {str(key): value for key, value in content.items()}


def _check_node(node: yaml.Node | None, path: PathLike, visited: list[int]) -> None:
    visited[0] += 1
    if visited[0] > 20000:  # Aliases let a short file expand without bound.
        raise InputError(f"{path} is past the limit of 20000 values")
    if isinstance(node, yaml.MappingNode):
        seen = set()
        for key, child in node.value:
            _check_node(key, path, visited)
            if (name := str(key.value)) in seen:
                raise InputError(f"{path}, line {key.start_mark.line + 1}: {name} is given twice")
            seen.add(name)
            _check_node(child, path, visited)
    elif isinstance(node, yaml.SequenceNode):
        for child in node.value:
            _check_node(child, path, visited)
