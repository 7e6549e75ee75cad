"""Build a Config from a preset or a TOML file, and `key=value` settings on top."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from vidcap.configs.schema import Config
from vidcap.errors import UsageError, suggest
from vidcap.files import PathLike

DEFAULT_PRESET = "sibnet"
_PRESETS = Path(__file__).with_name("presets")


def _field_types(kind: Any, prefix: str = "") -> dict[str, Any]:
    types: dict[str, Any] = {}
    for field in fields(kind):
        name = prefix + field.name
        types |= _field_types(field.type, f"{name}.") if is_dataclass(field.type) else {name: field.type}
    return types


_TYPES = _field_types(Config)


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def load_config(source: PathLike | Config = DEFAULT_PRESET, settings: Mapping[str, Any] | None = None) -> Config:
    """`source` is a preset, a file or another Config."""
    given = checked(settings or {}, "--set")
    path = None if isinstance(source, Config) else _locate(str(source), Path())
    values = (_read(path, ()) if path else flattened(asdict(source))) | given  # type: ignore[arg-type]
    nested: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    config = msgspec.convert(nested, Config)
    _check_together(config, given, "--set")
    if path:
        _check_together(config, _own_settings(path), str(path))
    return config


def parse_settings(pairs: Iterable[str]) -> dict[str, str]:
    settings = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"'{pair}' is not of the form key=value, as in train.epochs=10.")
        settings[key.strip()] = value.strip()
    return settings


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def checked(settings: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Settings under their full keys, converted to their fields' types."""
    values = {}
    for given, value in flattened(settings).items():
        key = _full_key(given, where)
        try:
            values[key] = msgspec.convert(value, _TYPES[key], strict=False)
        except msgspec.ValidationError as error:
            is_choice = get_origin(_TYPES[key]) is Literal
            hint = suggest(str(value), get_args(_TYPES[key])) if is_choice else f"{error}."
            raise UsageError(f"{where}: {key} cannot be {value!r}. {hint}") from error
    return values


def preset_text(name: str) -> str:
    """A preset with every setting that applies to it, as a file that `--config` accepts."""
    config = load_config(name)
    description = _parse(_locate(name, Path())).get("description", "")
    lines = [f"description = {json.dumps(description)}", f'model = "{config.model}"', f"ensemble = {config.ensemble}"]
    for section, values in asdict(config).items():
        if isinstance(values, dict) and section not in _other_models(config):
            lines += ["", f"[{section}]", *(f"{key} = {json.dumps(value)}" for key, value in values.items())]
    return "\n".join(lines) + "\n"


def _full_key(key: str, where: str) -> str:
    """`epochs` stands for `train.epochs`: a name that only one section has needs no prefix."""
    matches = [full for full in _TYPES if key in (full, full.partition(".")[2])]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise UsageError(f"{where}: '{key}' could be {' or '.join(matches)}. Give the whole name.")
    misplaced = [full for full in _TYPES if full.rpartition(".")[2] == key.rpartition(".")[2]]
    choices = misplaced or (_TYPES if "." in key else [full.rpartition(".")[2] for full in _TYPES])
    raise UsageError(f"{where}: there is no setting '{key}'. {suggest(key, choices)}")


def _locate(source: str, beside: Path) -> Path:
    if source in preset_names():
        return _PRESETS / f"{source}.toml"
    if (beside / source).is_file():
        return beside / source
    raise UsageError(f"'{source}' is neither a preset nor a file. {suggest(source, preset_names())}")


def _parse(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not a readable TOML file: {error}.") from error


def _read(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    """A file's settings over those of its `base`."""
    if path.resolve() in children:
        raise UsageError(f"{path}: this file is its own base.")
    base = _parse(path).get("base")
    inherited = _read(_locate(str(base), path.parent), (*children, path.resolve())) if base else {}
    return inherited | _own_settings(path)


def _own_settings(path: Path) -> dict[str, Any]:
    return checked({key: value for key, value in _parse(path).items() if key not in ("base", "description")}, str(path))


def _other_models(config: Config) -> set[str]:
    return set(get_args(_TYPES["model"])) - {config.model}


def _check_together(config: Config, settings: Mapping[str, Any], where: str) -> None:
    for key in settings:
        if key.partition(".")[0] in _other_models(config):
            raise UsageError(f"{where}: {key} has no effect when the model is {config.model}.")
    if config.decoder.kind == "transformer" and config.decoder.hidden % config.decoder.heads:
        raise UsageError("decoder.hidden must be a multiple of decoder.heads.")
    if config.search.jury and not config.search.samples:
        raise UsageError("search.jury chooses among samples, so search.samples cannot be 0.")
    if config.data.folds == 1 or config.data.fold >= max(config.data.folds, 1):
        raise UsageError("data.folds must be 0 or at least 2, and data.fold must be below it (folds count from 0).")
