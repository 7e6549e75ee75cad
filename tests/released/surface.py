"""List what a program may be written against, one fact a line.

At a release, `python tests/released/surface.py URL > tests/fixtures/surface-N.txt` records it; URL is its server's.
"""

import dataclasses
import inspect
import json
import sys
import typing
from urllib.request import urlopen

import click

import vidcap
from vidcap.cli import main
from vidcap.configs.loading import flattened, load_config, preset_names


def commands(command=main, name="vidcap"):
    yield f"command {name}"
    places = iter(range(99))
    for each in command.params:
        if isinstance(each, click.Argument):
            yield f"argument {name} {next(places)}{' ...' if each.nargs == -1 else ''}"
            continue
        kind = "flag" if each.is_flag else "repeatable option" if each.multiple else "option"
        yield from (f"{kind} {name} {spelling}" for spelling in each.opts)
        yield from (f"choice {name} {each.opts[-1]} {choice}" for choice in getattr(each.type, "choices", ()))
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def requirements(command=main, name="vidcap"):
    """One line for each command, so that a new requirement changes it."""
    needed = [
        each.opts[-1] if isinstance(each, click.Option) else "ARGUMENT" for each in command.params if each.required
    ]
    yield f"required {name} {needed}"
    for word, inner in getattr(command, "commands", {}).items():
        yield from requirements(inner, f"{name} {word}")


def settings():
    yield from (f"preset {name}" for name in preset_names())
    yield from (f"setting {key}" for key in flattened(dataclasses.asdict(load_config())))


def function(call, name):
    parameters = [each for each in inspect.signature(call).parameters.values() if each.name != "self"]
    yield f"function {name} requires {[each.name for each in parameters if each.default is each.empty]}"
    for place, each in enumerate(parameters):
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"parameter {name} {each.name}{default}" + ("" if each.kind is each.KEYWORD_ONLY else f" at {place}")
    yield from returned(typing.get_type_hints(call).get("return"))


def returned(kind):
    for inner in typing.get_args(kind):
        yield from returned(inner)
    if inspect.isclass(kind) and kind.__module__.startswith("vidcap"):
        for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
            yield f"field {kind.__name__}.{field.name}"
            yield from returned(field.type)
        for name, member in inspect.getmembers(kind):
            if not name.startswith("_") and inspect.isfunction(member):
                yield from function(member, f"{kind.__name__}.{name}")
            elif isinstance(member, property):
                yield f"field {kind.__name__}.{name}"


def python():
    for name in vidcap.__all__:
        member = getattr(vidcap, name)
        yield from [f"class {name}"] if inspect.isclass(member) else function(member, name)


def routes(api):
    for path, methods in api["paths"].items():
        for method, route in methods.items():
            parameters = route.get("parameters", [])
            needed = [each["name"] for each in parameters if each["required"]]
            yield f"route {method} {path} is {route['operationId']} and requires {needed}"
            yield from (f"parameter {method} {path} {each['name']}" for each in parameters)
            yield from (f"status {method} {path} {status}" for status in route["responses"] if status < "400")
    for name, schema in api["components"]["schemas"].items():
        yield from (f"property {name}.{field}" for field in schema["properties"] if "ValidationError" not in name)


def surface(api):
    return sorted({*commands(), *requirements(), *settings(), *python(), *routes(api)})


if __name__ == "__main__":
    with urlopen(f"{sys.argv[1]}openapi.json") as answer:
        print(*surface(json.load(answer)), sep="\n")
