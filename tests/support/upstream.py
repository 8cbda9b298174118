"""Asking MLIR itself, where it is installed."""

import shutil
import subprocess

MLIR_OPT = shutil.which("mlir-opt-22")


def as_mlir_prints(text, *options):
    done = subprocess.run([MLIR_OPT, "--mlir-print-local-scope", *options], input=text, text=True, capture_output=True)
    assert done.returncode == 0, f"{done.stderr}\n{text}"
    return done.stdout
