"""Reading a YAML file of options."""

from typing import Any

import yaml

from tfhydro.errors import InputError
from tfhydro.formats.files import PathLike, read_text
from tfhydro.formats.version import check_version

MAX_YAML_BYTES = 2**18


class _Loader(yaml.SafeLoader):
    """Leaves values as text, so that an option reads them as it would on the command line.

    YAML's own guesses make 014 twelve, 12:00:00 a count of seconds, and the path `no` false.
    """


for _tag in ("int", "float", "bool", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:null", lambda _, node: None if node.value else "")


def read_yaml(path: PathLike) -> dict[str, Any]:
    """A YAML file's top-level mapping. Its leaves are text, None for null, and "" for nothing.

    A key that is given twice is an error, and so is a `format_version` that we cannot read.
    """
    text = read_text(path, MAX_YAML_BYTES)
    try:
        _check_node(yaml.compose(text, _Loader), path, [0])
        content = yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"{path} is not valid YAML: {cause}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold 'option: value' lines")
    if "format_version" in content:
        version = str(content["format_version"])
        check_version(int(version[:9]) if version.isdecimal() else None, str(path))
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
