"""What settings and stored records know of a plug-in. `pipeline/plugins.py` loads one."""

from dataclasses import MISSING, dataclass, fields, is_dataclass
from typing import Any, get_type_hints

import msgspec


@dataclass(frozen=True)
class PluginVersion:
    source: str  # a file's name or a module's, only ever shown to people
    digest: str  # of its code


@dataclass(frozen=True)
class OwnSettings:
    kind: type  # a dataclass
    extends: str | None = None  # one of our models, whose settings also apply


def setting_types(kind: type) -> dict[str, Any]:
    """Raises TypeError unless these settings can be typed on a command line, and stored as they are."""
    if not is_dataclass(kind):
        raise TypeError("`Settings` must be a dataclass")
    hints = get_type_hints(kind, include_extras=True)
    if untyped := [
        name for name, value in vars(kind).items() if name[0] != "_" and name not in hints and _plain(value)
    ]:
        raise TypeError(f"{untyped[0]} needs a type, as in `{untyped[0]}: float = 0.5`")
    for field in fields(kind):
        if field.default is MISSING or not _plain(field.default):
            raise TypeError(f"{field.name} needs a default that is a number, a string, True or False")
        try:
            msgspec.convert(field.default, hints[field.name])
        except msgspec.ValidationError as error:
            raise TypeError(f"{field.name} cannot default to {field.default!r} ({error})") from error
    return {field.name: hints[field.name] for field in fields(kind)}


def _plain(value: object) -> bool:
    return type(value) in (bool, int, float, str)
