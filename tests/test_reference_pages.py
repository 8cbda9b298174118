"""The pages that list what the code holds are current."""

import re
from fnmatch import fnmatchcase
from importlib import import_module

import pytest

import payload_ir
import transform_script
from payload_ir.core.definition import DEFINITIONS
from payload_ir.syntax.unsupported import INSTEAD
from tests.support import upstream_tables
from tests.support.commands import ROOT
from transform_script import plugin
from transform_script.language.files import load_schedule
from transform_script.language.upstream.translator import TABLE

# In the order of the page.
LIMITS = """
    payload_ir.syntax.limits:MAX_PAYLOAD_BYTES payload_ir.syntax.limits:MAX_NESTING payload_ir.syntax.limits:MAX_AFFINE_TERMS
    payload_ir.syntax.limits:MAX_ALIAS_GROWTH payload_ir.syntax.limits:MAX_ALIAS_SLACK
    transform_script.language.tree:MAX_SCHEDULE_BYTES transform_script.language.tree:MAX_NESTING
    transform_script.interpreter.statements:MAX_RUNNING_DEPTH transform_script.interpreter.statements:MAX_CALL_DEPTH
    transform_script.language.files:MAX_INCLUDES transform_script.interpreter.statements:MAX_STATEMENTS
    transform_script.steps.values:MAX_LIST_LENGTH transform_script.language.upstream.translator:MAX_DEPTH
    transform_script.language.lint:MAX_PROBLEMS transform_script.tuning.space:MAX_ORDERED
    payload_ir.rewrites.loops.unroll:MAX_UNROLLED_OPS payload_ir.rewrites.nests.unswitch:MAX_PIECES
    payload_ir.rewrites.nests.skew:MAX_SKEW payload_ir.rewrites.nests.scanning:MAX_INEQUALITIES
    payload_ir.rewrites.cleanup.inline:MAX_INLINED_OPS
    payload_ir.rewrites.vectorize.examined:_MAX_LOOPS payload_ir.rewrites.vectorize.trips:MAX_LANES
    payload_ir.rewrites.vectorize:MAX_SPELLED_LANES
    payload_ir.call_convention.limits:MAX_RUN_BYTES payload_ir.call_convention.limits:MAX_CALL_DEPTH payload_ir.native.runtime.compiling:MAX_THREADS
    payload_ir.native.codegen.llvm.lanes:_MAX_INTEGER_WIDTH payload_ir.native.codegen.llvm.values:_MAX_PIECES
"""


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_the_stated_limits_are_the_constants():
    units = {"": 1, " MiB": 1 << 20, " GiB": 1 << 30}
    rows = re.findall(r"^\| .* \| ([\d,]+)(.*) \|$", page("limits.md"), re.M)
    places = [limit.split(":") for limit in LIMITS.split()]
    stated = [int(figure.replace(",", "")) * units[unit] for figure, unit in rows]
    assert stated == [getattr(import_module(module), name) for module, name in places]


def test_the_tables_of_upstream_ops_are_current():
    assert page("coming-from-mlir.md") == upstream_tables.current_page(), "run python -m tests.support.upstream_tables"


def test_what_is_listed_as_unsupported_is():
    specific = [glob for glob in INSTEAD if glob not in ("*", "transform.*")]
    assert [name for name in [*TABLE, *DEFINITIONS] if any(fnmatchcase(name, glob) for glob in specific)] == []


def test_each_statement_means_the_same_in_both_spellings(tmp_path):
    rows = re.findall(r"^\| `(.*)` \| `(- .*?)` \|", page("language.md"), re.M)
    assert len(rows) > 10
    for text, yaml in rows:
        (tmp_path / "row.yaml").write_text(f"steps:\n{yaml}")
        # YAML names every argument, where the text gives the first by position.
        assert str(load_schedule(tmp_path / "row.yaml")).replace("target=", "") == str(transform_script.parse(text))


@pytest.mark.parametrize(
    "module", [payload_ir, payload_ir.analysis, transform_script, plugin], ids=lambda m: m.__name__
)
def test_each_public_name_is_documented(module):
    assert set(module.__all__) <= set(re.findall(r"\w+", page("plugins.md" if module is plugin else "api.md")))


def test_examples_import_only_what_is_public():
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.py")]
    pattern = re.compile(r"^(?:from|import) ((?:payload_ir|transform_script)[\w.]*)", re.M)
    imported = {name for file in files for name in pattern.findall(file.read_text())}
    assert imported <= {"payload_ir", "payload_ir.analysis", "transform_script", "transform_script.plugin"}
