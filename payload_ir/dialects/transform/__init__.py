"""The text of upstream's transform ops, so that a payload with a script in it can be read and printed.

Nothing here gives them a meaning: `transform_script.language.upstream` turns them into a schedule.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
