"""Reading the YAML files that people type."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from fedsilo.spec.base import SpecError, parse

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_NODES = 100_000

# What comes along when a file is pasted from a web page or typed in a word processor.
_SLIPS = {
    "\t": "The file has tabs. Indent with spaces.",
    "\N{NO-BREAK SPACE}": "The file has no-break spaces. Replace them with plain ones.",
    "```": "Remove the lines with ```.",
}


class _Loader(yaml.SafeLoader):
    """Keeps scalars as typed, and leaves numbers and booleans to the field that gets them.

    YAML 1.1 would read the class `no` as false, `01` as 1, and `1e-3` as text.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def read_documents(path: Path) -> list[Any]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise SpecError(f"{path} is over {MAX_BYTES >> 20} MiB. Is it the right file?")
    try:
        for node in yaml.compose_all(content, _Loader):
            _check_shape(node)
        return [found for found in yaml.load_all(content, _Loader) if found is not None]
    except yaml.reader.ReaderError:
        raise SpecError(f"{path} is not readable text. Save it as UTF-8.") from None
    except yaml.YAMLError as error:
        problem = str(error).replace('"<byte string>", ', "")
        hints = [hint for slip, hint in _SLIPS.items() if slip.encode() in content]
        raise SpecError("\n".join([f"{path} is not valid YAML: {problem}", *hints])) from None
    except RecursionError:
        raise SpecError(f"{path} is nested more than {MAX_DEPTH} deep.") from None


def read_settings[T: BaseModel](model: type[T], path: Path) -> T:
    documents = read_documents(path)
    if len(documents) != 1:
        raise SpecError(f"{path} must hold one YAML document, not {len(documents)}.")
    return parse(model, documents[0], str(path))


def _check_shape(root: yaml.Node) -> None:
    """Refuse repeated keys, which YAML drops in silence, and aliases that multiply."""
    pending = [(root, 0)]
    for _ in range(MAX_NODES):
        if not pending:
            return
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode):
                    if key.value in seen:
                        line = key.start_mark.line + 1
                        raise yaml.YAMLError(f"line {line} repeats {key.value}. Keep one.")
                    seen.add(key.value)
                pending.append((value, depth + 1))
        elif isinstance(node, yaml.SequenceNode):
            pending.extend((item, depth + 1) for item in node.value)
    raise yaml.YAMLError(f"it holds more than {MAX_NODES:,} values.")
