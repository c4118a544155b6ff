"""The names that programs use or that are stored. Add to public_names.txt freely; changing one breaks a promise."""

import dataclasses
import inspect
import typing

from django.apps import apps
from drf_spectacular.generators import SchemaGenerator

import allocator
from allocator.cel import Dialect, compile_selector, make_device
from dra_portal.celery import app
from dra_portal.policies.active import InForce
from tests.engine.expected import Expected

PINNED = Expected("public_names.txt")


def check(name, lines):
    PINNED.check(name, "\n".join(sorted(lines)))


def described(name):
    value = getattr(allocator, name)
    if not (inspect.isfunction(value) or name in ("Admission", "Control", "NamedBytes", "Seen")):
        return name
    parameters = inspect.signature(value).parameters.values()
    words = [f"{p.name}{'' if p.default is p.empty else '='}" for p in parameters if p.kind is not p.VAR_KEYWORD]
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        (keywords,) = typing.get_args(typing.get_type_hints(value)["arguments"])
        words += (f"{keyword}=" for keyword in keywords.__annotations__)
    return f"{name}({', '.join(words)})"


def test_the_library():
    check("library", map(described, allocator.__all__))
    program = compile_selector('device.attributes["gpu.example.com"].index < 4', Dialect(minor=35))
    assert program.evaluate(make_device("gpu.example.com", {("gpu.example.com", "index"): 3}, {}, False))


def test_the_keys_of_a_report():
    schemas = allocator.report_schemas("{name}")
    check("report", (f"{name}: {' '.join(sorted(each.get('properties', ())))}" for name, each in schemas.items()))


def test_what_is_stored():
    app.loader.import_default_modules()
    check("tasks", (name for name in app.tasks if not name.startswith("celery.")))
    check("tables", (model._meta.db_table for model in apps.get_models() if "dra_portal" in model.__module__))
    check("policies in force", (field.name for field in dataclasses.fields(InForce)))


def test_the_routes():
    paths = SchemaGenerator().get_schema(public=True)["paths"]
    check("routes", (f"{path} {' '.join(sorted(methods))}" for path, methods in paths.items()))
