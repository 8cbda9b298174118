"""Against a real scheduler and workers, which these tests start on 127.0.0.1."""

import json
import platform
import socket
import subprocess
import sys

import pytest

import payload_ir
import transform_script
from transform_script.tuning import cluster
from transform_script.tuning.search import search
from transform_script.tuning.settings import Settings

distributed = pytest.importorskip("distributed")
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@pytest.fixture
def scheduler(folder, start, wait_until):
    file = folder / "scheduler.json"
    process = start(
        f"dask scheduler --host 127.0.0.1 --port 0 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file {file.name}",
        **QUIET,
    )
    wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
    return process, json.loads(file.read_text())["address"]


def test_a_search_outlives_a_worker(scheduler, start, matmul, monkeypatch):
    process, address = scheduler
    line = f"dask worker {address} --host 127.0.0.1 --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0 --nthreads 1 --local-directory ."
    workers = {name: start(f"{line} --name {name}", **QUIET) for name in "ab"}
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        names = {at: worker["name"] for at, worker in client.scheduler_info()["workers"].items()}
    schedule = transform_script.parse('param n = 1 in range(1, 9)\ntile(match("linalg.matmul"), sizes=[n])')
    submit, sent, lost = cluster.Cluster.submit, [], []

    def submit_and_kill(self, *arguments):
        submit(self, *arguments)
        sent.append(self._jobs[-1])
        if len(sent) == 3:  # the first that the second worker gets, which takes it a while
            assert len({job.address for job in self._jobs}) == 2
            workers[names[sent[-1].address]].kill()
            lost.append(sent[-1])

    with monkeypatch.context() as patch:
        patch.setattr(cluster.Cluster, "submit", submit_and_kill)
        result = transform_script.tune(matmul, schedule, objective="ops", cluster=address)
    local = transform_script.tune(matmul, schedule, objective="ops")
    assert lost[0].attempts == 1
    assert {row.choices["n"]: row.value for row in result.trials} == {
        row.choices["n"]: row.value for row in local.trials
    }

    timed = transform_script.tune(matmul, schedule, trials=3, threads=1, cluster=address)
    assert [row.status for row in timed.trials] == ["valid"] * 3 and timed.best <= timed.written

    monkeypatch.setattr(cluster, "WAIT_SECONDS", 0)
    options = {"objective": "ops", "cpu": "x86-64" if platform.machine() == "x86_64" else "cortex-a53", "study": "s.db"}
    for count in (1, 2):
        assert len(transform_script.tune(matmul, schedule, trials=count, cluster=address, **options).trials) == count

    with pytest.raises(payload_ir.Error, match=r"(?s)no usable worker.*on a pentium processor"):
        cluster.Cluster(address, True, "pentium")

    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 2)
    with pytest.raises(payload_ir.Error, match="connection to the Dask scheduler is lost"):
        search(
            matmul, schedule, Settings(objective="ops", cluster=address), lambda trials, _: trials and process.kill()
        )


def test_no_scheduler(tune, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        done = tune(f"matmul.mlir -s tiles.tfs -o best.tfs --cluster 127.0.0.1:{unanswered.getsockname()[1]}")
    assert done.exit_code == 1 and "cannot reach a Dask scheduler" in done.stderr


def test_a_malformed_address(folder, start):
    process = start(
        "transform_script tune matmul.mlir -s tiles.tfs -o best.tfs --cluster 127.0.0.1:x", stderr=subprocess.PIPE
    )
    message = process.stderr.read()
    assert process.wait() == 1 and "cannot reach a Dask scheduler" in message and "Traceback" not in message


def test_no_dask(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(payload_ir.Error, match=r"transform-script\[cluster\]"):
        cluster.Cluster("unused", True, None)
