"""Build a Config from a preset or a TOML file, and `key=value` settings on top."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from vidcap.configs import MODEL_NAMES, Config
from vidcap.configs.plugins import OwnSettings, setting_types
from vidcap.errors import UsageError, suggest
from vidcap.files import PathLike

DEFAULT_PRESET = "sibnet"
Own = Mapping[str, OwnSettings]  # the plug-ins' models, by name
_NONE: Own = {}
_PRESETS = Path(__file__).with_name("presets")
_FORMERLY = {"vlm": "vlm-still"}  # what a preset was when older runs began
_NOT_SETTINGS = ("base", "description", "features")


class _Features(msgspec.Struct, forbid_unknown_fields=True):
    """A config file's `[features]`, which are options of `extract`."""

    backbone: str | list[str] | None = None
    fps: float | None = None
    max_frames: int | None = None
    int8: bool | None = None
    unmerged: bool | None = None
    fast: bool | None = None


def _field_types(kind: Any, prefix: str = "") -> dict[str, Any]:
    types: dict[str, Any] = {}
    for field in fields(kind):
        name = prefix + field.name
        types |= _field_types(field.type, f"{name}.") if is_dataclass(field.type) else {name: field.type}
    return types


_TYPES = {key: kind for key, kind in _field_types(Config).items() if key != "plugin"}


def _types(own: Own) -> dict[str, Any]:
    added = {f"{name}.{key}": kind for name, each in own.items() for key, kind in setting_types(each.kind).items()}
    return _TYPES | added | {"model": Literal[(*MODEL_NAMES, *own)]}


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def default_preset(settings: Mapping[str, Any], own: Own) -> str:
    """A plug-in's model is its own preset, so that its runs are named after it."""
    return settings["model"] if settings.get("model") in (*own, "vlm") else DEFAULT_PRESET


def reserved_names() -> set[str]:
    """A plug-in's model gives its name to a preset and to a section."""
    return {*preset_names(), *(field.name for field in fields(Config)), *_NOT_SETTINGS}


def load_config(
    source: PathLike | Config = DEFAULT_PRESET,
    settings: Mapping[str, Any] | None = None,
    own: Own = _NONE,
    former: bool = False,
) -> Config:
    """`source` is a preset, a plug-in's model, a file or another Config. `former` reads presets as they once were."""
    given = checked(settings or {}, "--set", own)
    layers = (
        {source.model: checked(settings_in(source), "the run's settings", own)}
        if isinstance(source, Config)
        else {where: _settings(content, where, own) for where, content in _layers(str(source), own, former).items()}
    )
    nested: dict[str, Any] = {}
    for key, value in (pair for layer in (*layers.values(), given) for pair in layer.items()):
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    if (model := nested.get("model", "")) in own:
        try:
            nested["plugin"] = asdict(msgspec.convert(nested.get(model, {}), own[model].kind))
        except msgspec.ValidationError as error:  # from its __post_init__
            raise UsageError(f"The model {model} refuses these settings: {error}") from error
    config = msgspec.convert(nested, Config)
    _check_together(config, given, "--set", own)
    if not isinstance(source, Config):
        where, last = layers.popitem()
        _check_together(config, last, where, own)
    return config


def features_named(source: PathLike, own: Own = _NONE, former: bool = False) -> dict[str, Any]:
    """The options of `extract` that a preset or a file asks for. A file's own replace all of its base's."""
    for where, content in reversed(_layers(str(source), own, former).items()):
        if "features" in content:
            try:
                named = msgspec.convert(content["features"], _Features, strict=False)
            except msgspec.ValidationError as error:
                known = ", ".join(_Features.__struct_fields__)
                raise UsageError(f"{where}: its features cannot be read: {error}. They may have {known}.") from error
            return {key: value for key, value in msgspec.structs.asdict(named).items() if value is not None}
    return {}


def settings_in(config: Config) -> dict[str, Any]:
    """Under the keys that `--set` takes."""
    values = asdict(config)
    own = values.pop("plugin")
    return flattened(values) | flattened({config.model: own})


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


def checked(settings: Mapping[str, Any], where: str, own: Own = _NONE) -> dict[str, Any]:
    """Settings under their full keys, converted to their fields' types."""
    values, types = {}, _types(own)
    for given, value in sorted(flattened(settings).items(), key=lambda pair: pair[0] != "model"):
        key = _full_key(given, where, types)
        try:
            values[key] = msgspec.convert(value, types[key], strict=False)
        except msgspec.ValidationError as error:
            is_choice = get_origin(types[key]) is Literal
            hint = suggest(str(value), map(str, get_args(types[key]))) if is_choice else f"{error}."
            hint += " A model of your own needs `--plugin FILE`." if key == "model" and not own else ""
            raise UsageError(f"{where}: {key} cannot be {value!r}. {hint}") from error
    return values


def preset_text(name: str) -> str:
    """A preset with every setting that applies to it, as a file that `--config` accepts."""
    config = load_config(name)
    description = _layers(name, _NONE).popitem()[1].get("description", "")
    lines = [f"description = {json.dumps(description)}", f'model = "{config.model}"', f"ensemble = {config.ensemble}"]
    for section, values in ({"features": features_named(name)} | asdict(config)).items():
        if values and isinstance(values, dict) and section not in _other_models(config, _NONE):
            lines += ["", f"[{section}]", *(f"{key} = {json.dumps(value)}" for key, value in values.items())]
    return "\n".join(lines) + "\n"


def _full_key(key: str, where: str, types: Mapping[str, Any]) -> str:
    """`epochs` stands for `train.epochs`: a name that only one section has needs no prefix."""
    matches = [full for full in types if key in (full, full.partition(".")[2])]
    if key in types or len(matches) == 1:
        return key if key in types else matches[0]
    if matches:
        raise UsageError(f"{where}: '{key}' could be {' or '.join(matches)}. Give the whole name.")
    misplaced = [full for full in types if full.rpartition(".")[2] == key.rpartition(".")[2]]
    choices = misplaced or (types if "." in key else [full.rpartition(".")[2] for full in types])
    raise UsageError(f"{where}: there is no setting '{key}'. {suggest(key, choices)}")


def _layers(source: str, own: Own, former: bool = False) -> dict[str, dict[str, Any]]:
    """What each file holds, from the first base to `source` itself."""
    layers: list[tuple[str, dict[str, Any]]] = []
    beside, seen = Path(), set()
    while source or not layers:
        if source in own:
            layers.append((source, {"model": source}))
            source = DEFAULT_PRESET
            continue
        source = _FORMERLY.get(source, source) if former else source
        path = _PRESETS / f"{source}.toml" if source in preset_names() else beside / source
        if not path.is_file():
            raise UsageError(f"'{source}' is neither a preset nor a file. {suggest(source, [*preset_names(), *own])}")
        if path.resolve() in seen:
            raise UsageError(f"{path}: this file is its own base.")
        seen.add(path.resolve())
        layers.append((str(path), content := _parse(path)))
        source, beside = str(content.get("base") or ""), path.parent
    return dict(reversed(layers))


def _parse(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not a readable TOML file: {error}.") from error


def _settings(content: Mapping[str, Any], where: str, own: Own) -> dict[str, Any]:
    return checked({key: value for key, value in content.items() if key not in _NOT_SETTINGS}, where, own)


def _other_models(config: Config, own: Own) -> set[str]:
    """Or rather their sections. A VLM has a decoder of its own."""
    sections = {*MODEL_NAMES, *own, *["decoder"] * (config.model == "vlm")}
    return sections - {config.model, own[config.model].extends if config.model in own else None}


def _check_together(config: Config, settings: Mapping[str, Any], where: str, own: Own) -> None:
    for key in settings:
        if key.partition(".")[0] in _other_models(config, own):
            raise UsageError(f"{where}: {key} has no effect when the model is {config.model}.")
    if config.decoder.kind == "transformer" and config.decoder.hidden % config.decoder.heads:
        raise UsageError("decoder.hidden must be a multiple of decoder.heads.")
    if config.model == "vlm" and config.ensemble > 1:
        raise UsageError("The model vlm cannot be an ensemble.")
    if config.search.jury and not config.search.samples:
        raise UsageError("search.jury chooses among samples, so search.samples cannot be 0.")
    if config.data.folds == 1 or config.data.fold >= max(config.data.folds, 1):
        raise UsageError("data.folds must be 0 or at least 2, and data.fold must be below it (folds count from 0).")
