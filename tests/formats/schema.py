"""Every stored field name and tag. `python -m tests.formats.schema` pins the new ones."""

import importlib
import pkgutil
from functools import cache
from pathlib import Path

from msgspec import NODEFAULT, inspect

from turnwatch_core.formats import Format

PINNED_FILE = Path(__file__).with_name("schema.txt")
_PACKAGES = ("turnwatch_core", "turnwatch_inference", "turnwatch_storage", "turnwatch_streams")


@cache
def find_formats():
    """Each `Format` that is defined at the top level of a module, by name."""
    formats = {}
    for package in map(importlib.import_module, _PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            source = Path(module.module_finder.find_spec(module.name).origin).read_text()
            if "turnwatch_core.formats" in source:
                values = vars(importlib.import_module(module.name)).values()
                formats |= {value.name: value for value in values if isinstance(value, Format)}
    return formats


def describe_format(stored_format):
    """One line for each value that can be stored. Class and attribute names do not appear."""
    root = f"{stored_format.name} v{stored_format.version}: $"
    return set(_describe_type(inspect.type_info(stored_format.data_type), root))


def read_pinned_lines():
    return set(PINNED_FILE.read_text().splitlines())


def _describe_type(node, path):
    match node:
        case inspect.UnionType():
            for member in node.types:
                yield from _describe_type(member, path)
        case inspect.LiteralType():
            yield from (f"{path} {value!r}" for value in node.values)
        case inspect.CollectionType():
            yield from _describe_type(node.item_type, f"{path}[]")
        case inspect.DictType():
            yield from _describe_type(node.value_type, f"{path}{{{_name_type(node.key_type)}}}")
        case inspect.TupleType():
            for index, item_type in enumerate(node.item_types):
                yield from _describe_type(item_type, f"{path}[{index}]")
        case inspect.StructType() | inspect.NamedTupleType() | inspect.DataclassType():
            yield from _describe_fields(node, path)
        case _:
            yield f"{path} {_name_type(node)}"


def _describe_fields(node, path):
    is_struct = isinstance(node, inspect.StructType)
    is_array = node.array_like if is_struct else isinstance(node, inspect.NamedTupleType)
    if is_struct and node.tag is not None:
        path = f"{path}<{node.tag_field}={node.tag}>"
        yield path
    for index, field in enumerate(node.fields):
        field_path = f"{path}[{index}]" if is_array else f"{path}.{field.encode_name}"
        yield from _describe_type(field.type, field_path)
        # An omitted value is read as the default, so such a default is stored data too.
        omits_defaults = is_struct and node.cls.__struct_config__.omit_defaults
        if omits_defaults and field.default not in (NODEFAULT, None):
            yield f"{field_path} default={field.default!r}"


def _name_type(node):
    return type(node).__name__.removesuffix("Type").lower()


if __name__ == "__main__":
    lines = read_pinned_lines().union(*map(describe_format, find_formats().values()))
    PINNED_FILE.write_text("".join(f"{line}\n" for line in sorted(lines)))
