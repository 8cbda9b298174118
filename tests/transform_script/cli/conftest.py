import re
import shlex

import pytest
from click.testing import CliRunner

from payload_ir.core.attributes import scalar
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import F32
from tests.support.commands import FILES, write
from transform_script.cli import main
from transform_script.steps import all_steps
from transform_script.steps.declaration import Ops, Step


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        write(name, text)
    return tmp_path


@pytest.fixture
def cli():
    """Runs a command line in this process, and demands its exit status."""

    def run(line, status=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def refusal(cli):
    """The one message of a command that must be refused."""

    def run(line):
        result = cli(line, 1)
        assert result.stdout == ""
        assert re.match(r".+:\d+:\d+: error: ", result.stderr), result.stderr
        assert result.stderr.count(": error: ") == 1
        return result.stderr

    return run


@pytest.fixture
def spoil(monkeypatch):
    """Declares a faulty step, `spoil`, which makes float constants 1."""

    def function(rewriter: Rewriter, target: Ops) -> None:
        for op in target:
            if op.result.type == F32:
                rewriter.set_attribute(op, "value", scalar(1.0, F32))

    monkeypatch.setitem(all_steps(), "spoil", Step("spoil", function, ""))
