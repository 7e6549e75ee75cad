"""Users' own models, from the plug-ins that they name or install. Nothing in a checkpoint makes vidcap import code."""

import importlib
import inspect
import logging
import os
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from vidcap.configs.loading import reserved_names
from vidcap.configs.plugins import OwnSettings, PluginVersion, setting_types
from vidcap.errors import UsageError, VidcapError, brief
from vidcap.files import PathLike, key_of
from vidcap.workspace.code import source_digest

if TYPE_CHECKING:
    from vidcap.models import Captioner

log = logging.getLogger(__name__)
Plugins = PathLike | Sequence[PathLike] | None
ENTRY_POINTS = "vidcap.models"
_named: list[tuple[str, list["Plugin"]]] = []  # each source in use, with its models


@dataclass(frozen=True)
class Plugin:
    """One model of a plug-in."""

    name: str
    kind: type["Captioner"]
    settings: OwnSettings
    file: Path
    version: PluginVersion
    text: bytes | None = None  # of a lone file, as it was run


@contextmanager
def using(sources: Plugins) -> Iterator[None]:
    """Import these files and modules now, and offer their models within the block."""
    names = [sources] if isinstance(sources, str | os.PathLike) else sources or ()
    loaded = [_load(os.fspath(name)) for name in names]
    _named.extend(loaded)
    try:
        yield
    finally:
        for each in loaded:
            _named.remove(each)


def named_sources() -> tuple[str, ...]:
    """For `using` in another process."""
    return tuple(dict.fromkeys(source for source, _ in _named))


def named_models() -> list[str]:
    return list(dict.fromkeys(plugin.name for _, plugins in _named for plugin in plugins))


def available() -> dict[str, Plugin]:
    """By the model's name."""
    found: dict[str, Plugin] = {}
    for plugin in _all():
        first = found.setdefault(plugin.name, plugin)
        if first.file != plugin.file:
            raise VidcapError(f"{plugin.file}: the name '{plugin.name}' is taken by {first.file}. Rename one model.")
    return found


def own_settings() -> dict[str, OwnSettings]:
    return {name: plugin.settings for name, plugin in available().items()}


def plugin_for(model: str, version: PluginVersion, needed_by: Path) -> Plugin:
    """The very code that trained a model, if that is at hand, so that two versions of one idea can be compared."""
    if same := [each for each in _all() if (each.name, each.version.digest) == (model, version.digest)]:
        return same[0]
    copy = f" The run keeps a copy of its code: {path}" if (path := needed_by.with_name("plugin.py")).is_file() else ""
    if (plugin := available().get(model)) is None:
        raise VidcapError(
            f"{needed_by}: its model, '{model}', comes from the plug-in {version.source}, which is neither named nor "
            f"installed. If you trust that code, pass it with `--plugin`.{copy}"
        )
    _warn_once(f"{needed_by} was trained with other code than {plugin.file} has now.{copy}")
    return plugin


@cache
def _warn_once(message: str) -> None:
    """One command may open a checkpoint several times."""
    log.warning("%s", message)


def fault(error: BaseException, file: Path) -> str:
    """An exception from a plug-in's code, with the last line of `file` that it passed."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    return f"{f'line {lines[-1]}: ' if lines else ''}{type(error).__name__}: {brief(error).rstrip('.')}"  # type: ignore[arg-type]


def _all() -> list[Plugin]:
    installed = [plugin for entry in metadata.entry_points(group=ENTRY_POINTS) for plugin in _installed(entry)]
    return [plugin for _, plugins in _named for plugin in plugins] + installed


@cache
def _installed(entry: metadata.EntryPoint) -> list[Plugin]:
    """A broken package must not stop the other models from working."""
    try:
        module = _import(entry.module)
        found = getattr(module, entry.attr, None) if entry.attr else getattr(module, "MODELS", None)
        return _models({entry.name: found} if entry.attr and not isinstance(found, dict) else found, module)
    except VidcapError as error:
        log.warning("Not using the installed plug-in '%s': %s", entry.name, error)
        return []


def _load(source: str) -> tuple[str, list[Plugin]]:
    path = Path(source).expanduser()
    if not path.is_file() and not source.endswith(".py") and re.fullmatch(r"\w+(\.\w+)*", source):
        module = _import(source)
        return source, _models(getattr(module, "MODELS", None), module)
    if not path.is_file():
        raise UsageError(f"{source}: there is no such file. `--plugin` takes a Python file, or a module's name.")
    return str(path.resolve()), _run_file(path.resolve(), path.read_bytes())


def _import(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise UsageError(f"No module '{name}' is installed. To use a file, give its path, with the .py.") from error
        files = (frame.filename for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>")
        file = Path(next(files, None) or getattr(error, "filename", None) or name)
        raise VidcapError(f"{file}: this plug-in cannot be imported: {fault(error, file)}.") from error


@cache
def _run_file(path: Path, text: bytes) -> list[Plugin]:
    """From the bytes that are recorded. Python's own loader would trust bytecode from before an edit that second."""
    module = ModuleType(f"vidcap_plugin_{key_of(str(path), source_digest([text]))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # where dataclasses look for a class's annotations
    try:
        exec(compile(text, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise VidcapError(f"{path}: this plug-in cannot be imported: {fault(error, path)}.") from error
    return _models(getattr(module, "MODELS", None), module, text)


def _models(models: Any, module: ModuleType, text: bytes | None = None) -> list[Plugin]:
    file = Path(module.__file__ or module.__name__)
    if not isinstance(models, dict) or not models:
        raise VidcapError(f'{file}: a plug-in must list its models, as in MODELS = {{"mine": MyModel}}.')
    if text is None:  # the model may use any other module of its package
        folders = getattr(sys.modules[module.__name__.partition(".")[0]], "__path__", ())
        files = [path for folder in folders for path in sorted(Path(folder).rglob("*.py"))] or [file]
        version = PluginVersion(module.__name__, source_digest(path.read_bytes() for path in files))
    else:
        version = PluginVersion(file.name, source_digest([text]))
    return [Plugin(name, kind, _vetted(name, kind, file), file, version, text) for name, kind in models.items()]


def _vetted(name: Any, kind: Any, file: Path) -> OwnSettings:
    from vidcap.models import Captioner, SibNet  # not above: a model on a server needs no torch

    if not isinstance(name, str) or not re.fullmatch(r"[^\W\d_][\w-]*", name):
        raise VidcapError(f"{file}: {name!r} cannot name a model. Use a letter, then letters, digits, - and _.")
    if name in reserved_names():
        raise VidcapError(f"{file}: the name '{name}' is already taken by vidcap. Choose another for this model.")
    if not (isinstance(kind, type) and issubclass(kind, Captioner)):
        raise VidcapError(f"{file}: the model '{name}' must be a subclass of vidcap.models.Captioner.")
    if inspect.isabstract(kind):
        lacking = " and ".join(f"`{method}`" for method in sorted(kind.__abstractmethods__))
        raise VidcapError(f"{file}: the model '{name}' lacks the method {lacking}. Define it in {kind.__name__}.")
    try:
        setting_types(kind.Settings)
    except (TypeError, NameError) as error:
        raise VidcapError(f"{file}: the settings of '{name}' cannot be used: {error}.") from error
    return OwnSettings(kind.Settings, "sibnet" if issubclass(kind, SibNet) else None)
