"""The steps: one declaration each, in the files of this folder and in installed plugins."""

from __future__ import annotations

import importlib
import importlib.metadata
import pkgutil
from collections.abc import Mapping
from functools import cache

import payload_ir.dialects  # noqa: F401 (declares the ops that steps build)
from payload_ir.support.errors import Error, Location
from transform_script.steps.declaration import STEPS, Step

PLUGIN_GROUP = "transform_script.steps"


def declare_built_in_steps() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")


@cache
def all_steps() -> Mapping[str, Step]:
    declare_built_in_steps()
    for plugin in importlib.metadata.entry_points(group=PLUGIN_GROUP):
        known = len(STEPS)
        try:
            plugin.load()
            for step in list(STEPS.values())[known:]:
                _ = step.parameters  # a faulty signature is blamed on its plugin, and not on the schedule
        except Exception as failure:
            message = f"the installed step plugin `{plugin.name}` does not load: {failure}"
            raise Error(message, Location.of_file(plugin.module), help="repair it, or uninstall it") from failure
    return STEPS
