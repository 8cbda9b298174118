import importlib
from payload_ir.core.rewriter import Rewriter
from transform_script.steps.declaration import STEPS, Scope, step

def declare(name):
    def run(rewriter: Rewriter, target: Scope) -> None:
        """Stand-in."""
        for root in target:
            getattr(importlib.import_module(f"payload_ir.rewrites.{name}"), name)(rewriter, root)
    step(name=name)(run)
for name in ("canonicalize", "cse", "dce", "licm", "inline"):
    if name not in STEPS:
        declare(name)
