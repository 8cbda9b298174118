"""A JSON Schema for the YAML spelling, made from the steps' declarations. Editors complete and check with it."""

from __future__ import annotations

import re
from typing import Any

from transform_script.language.sorts import takes
from transform_script.language.yaml_reader import FORMS, VERSION
from transform_script.steps import all_steps
from transform_script.steps.declaration import Kind, Step

Schema = dict[str, Any]
_JSON_TYPES = {"integer": (0, 1, 64), "number": (0.5,), "boolean": (True,), "array": ([], [0], [1], ["a"])}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _one_or_more(item: Schema) -> Schema:
    return {"if": {"type": "array"}, "then": _list(item), "else": item}


def _mapping(properties: Schema, required: list[str]) -> Schema:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _argument(kind: Kind) -> Schema:
    """A string or a mapping is an expression, which may give anything. The kind says which literals it takes."""
    words = re.findall(r'"([^"]*)"', kind.description)
    if kind.is_text and words and not kind.holds("\0"):
        lists = [_list({"enum": words})] if kind.holds(words) else []
        return {"description": kind.description, "anyOf": [{"enum": words}, *lists, {"type": "object"}]}
    if kind.ops or kind.is_text:
        literals = ["array"] if kind.ops or takes(kind, ["a"]) else []
    else:
        literals = [name for name, samples in _JSON_TYPES.items() if any(takes(kind, value) for value in samples)]
    return {"description": kind.description, "type": ["string", "object", *literals]}


def _step(step: Step) -> Schema:
    """Its arguments by name, or just the first, or none."""
    arguments = {
        p.name: _argument(p.kind) | ({"default": p.default} if isinstance(p.default, int | str) else {})
        for p in step.parameters
    }
    required = [p.name for p in step.parameters if p.is_required]
    forms = [_mapping(arguments, required), *([] if required else [{"type": "null"}])]
    if step.parameters and required in ([], [step.parameters[0].name]):
        forms.append({"allOf": [_argument(step.parameters[0].kind), {"not": {"type": "object"}}]})
    return {"description": step.doc, "anyOf": forms}


def _forms() -> dict[str, Schema]:
    value, block, name = _ref("value"), _ref("block"), _ref("name")
    branches = {"type": "array", "items": block, "minItems": 1}
    keys = dict.fromkeys(("for", "def", "param"), name) | dict.fromkeys(("do", "optional", "any_order"), block)
    keys |= {"first_of": branches, "choose": branches, "include": {"type": "string"}, "as": _one_or_more(name)}
    keys["up_to"] = {"type": "integer", "minimum": 1}
    keys["args"] = _one_or_more({"anyOf": [name, {"type": "object", "minProperties": 1, "maxProperties": 1}]})
    return {
        word: _mapping({key: keys.get(key, value) for key in (word, *needed, *allowed)}, [word, *needed])
        for word, (needed, allowed) in FORMS.items()
    }


def json_schema() -> Schema:
    """A key that is no step may call a `def`, so only `lint` can tell that it is misspelt."""
    steps, forms = dict(sorted(all_steps().items())), _forms()
    calls = {
        "type": "object",
        "properties": {**{name: _step(step) for name, step in steps.items()}, "as": _one_or_more(_ref("name"))},
        "if": {"required": ["as"]},
        "then": {"minProperties": 2, "maxProperties": 2},
        "else": {"minProperties": 1, "maxProperties": 1},
    }
    bare = [name for name, step in steps.items() if all(not p.is_required for p in step.parameters)]
    param = _mapping({"default": _ref("value"), "choices": _ref("value")}, ["default"])
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A transform-script schedule",
        **_mapping(
            {
                "version": {"enum": [int(VERSION), VERSION]},
                "params": {
                    "type": ["object", "null"],
                    "additionalProperties": {"if": {"type": "object"}, "then": param, "else": _ref("value")},
                },
                "steps": _ref("block"),
            },
            ["steps"],
        ),
        "definitions": {
            # YAML 1.1 readers take the names `on` and `no` for booleans.
            "name": {"type": ["string", "boolean"]},
            "value": {"description": "an expression of the text syntax", "not": {"type": "null"}},
            "block": {"anyOf": [_list(_ref("statement")), _ref("statement"), {"type": "null"}]},
            "statement": {
                "anyOf": [
                    {"type": "string", "examples": bare},
                    {"allOf": [calls, {"propertyNames": {"not": {"enum": list(forms)}}}]},
                    *forms.values(),
                ]
            },
        },
    }
