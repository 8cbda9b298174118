import json
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve

import payload_ir
import transform_script
from payload_ir.native import targets
from transform_script.tuning import hosts
from transform_script.tuning.hosts import Station
from transform_script.tuning.study import Study

COMMAND = "matmul.mlir -s tiles.tfs -o best.tfs --objective ops --study s.db"
STORED_SCHEDULE = """
param depth = 0 in [0, 4]
loops = tile(match("linalg.matmul"), sizes=[4, 0, depth])
any_order {
  fuse_producer(match("linalg.fill"), into=loops[-1])
  cse()
}
"""


def execute(statement):
    with closing(sqlite3.connect("s.db")) as database, database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_the_same_command_goes_on_after_a_signal(tune, folder, start, sent, status):
    process = start(f"transform_script tune {COMMAND} --trials 150", stderr=subprocess.PIPE)
    for _ in range(2):  # the written schedule, and a better one
        last_seen = int(process.stderr.readline().partition("/")[0])
    process.send_signal(sent)
    assert process.wait() == status and "Traceback" not in process.stderr.read()
    kept = execute("SELECT * FROM trials")
    assert last_seen <= len(kept) < 150 and not (folder / "best.tfs").exists()

    trials = json.loads(tune(f"{COMMAND} --trials {len(kept) + 3} --json").stdout)["trials"]
    assert len({str(row["choices"]) for row in trials}) == len(trials) == len(kept) + 3
    assert execute("SELECT * FROM trials")[: len(kept)] == kept


def test_a_study_does_not_mix_with_another(tune, folder):
    assert tune(f"{COMMAND} --trials 1").exit_code == 0
    (folder / "other.tfs").write_text((folder / "tiles.tfs").read_text() + "cse()")
    (folder / "other.mlir").write_text((folder / "matmul.mlir").read_text().replace("0.0", "1.0"))
    np.savez("args.npz", arg0=np.ones((12, 8), "f"), arg1=np.ones((8, 16), "f"))
    for line, name in [
        (COMMAND.replace("matmul", "other"), "payload"),
        (COMMAND.replace("tiles", "other"), "schedule"),
        (COMMAND.replace("ops", "time"), "objective: ops, not time"),
        (f"{COMMAND} --set rows=2", "set of fixed params"),
        (f"{COMMAND} --input args.npz", "input"),
    ]:
        done = tune(line)
        assert done.exit_code == 1 and f"s.db:1:1: error: this study was made with another {name}" in done.stderr

    (folder / "tiles.tfs").write_text("# A comment changes nothing.\n" + (folder / "tiles.tfs").read_text())
    assert tune(f"{COMMAND} --trials 1").exit_code == 0
    execute("UPDATE subject SET value = 'pentium' WHERE name = 'CPU'")
    assert "another CPU: pentium, not " in tune(COMMAND).stderr
    execute("PRAGMA user_version = 2")
    assert "format version 2" in tune(COMMAND).stderr
    assert len(execute("SELECT * FROM trials")) == 1


def test_a_study_of_the_last_release_takes_more_trials(tune):
    assert tune(f"{COMMAND} --trials 5").exit_code == 0
    execute("DROP TABLE details")
    assert len(json.loads(tune(f"{COMMAND} --trials 7 --json").stdout)["trials"]) == 7
    assert execute("SELECT number FROM details") == [(5,), (6,)]


AUTO = "loops.mlir -s auto -o best.tfs --objective ops --cpu x86-64 --study s.db --json"
on_x86 = pytest.mark.skipif(not targets.runs_here(targets.named("x86-64")), reason="the study was made for x86-64")


@on_x86
def test_a_study_of_what_an_older_release_suggested_goes_on(tune):
    """Never make this file again either. That release printed the second `%i` under another name."""
    shutil.copy(Path(__file__).with_name("study_v1_auto.db"), "s.db")
    shutil.copy(Path(__file__).with_name("study_v1_auto.mlir"), "loops.mlir")
    kept, subject = execute("SELECT * FROM trials"), execute("SELECT * FROM subject")
    for count in (5, 6):
        result = json.loads(tune(f"{AUTO} --trials {count}").stdout)
        assert (len(result["trials"]), result["inherited"]) == (count, 3) and result["best_trial"] >= 3
    assert [row["value"] for row in result["trials"][:4]] == [*(row[3] for row in kept), result["written"]]
    assert (execute("SELECT * FROM trials")[:3], execute("SELECT * FROM subject")) == (kept, subject)


def test_a_study_keeps_what_was_suggested(tune, monkeypatch):
    line = "matmul.mlir -s auto -o best.tfs --objective ops --study s.db --json"
    first = json.loads(tune(f"{line} --trials 1").stdout)
    monkeypatch.setattr(transform_script, "suggest", lambda *_, **__: transform_script.parse("cse()", "<suggested>"))
    assert json.loads(tune(f"{line} --trials 1").stdout) == first


def test_a_best_trial_that_is_now_refused_does_not_win(tune, folder):
    (folder / "tiles.tfs").write_text('choose { cse() } or { match("scf.for") }')
    assert tune(COMMAND).exit_code == 0
    execute("UPDATE trials SET status = 'valid', value = 1, digest = 'old' WHERE number = 1")
    assert json.loads(tune(f"{COMMAND} --json").stdout)["best_trial"] == 0


def test_times_on_other_numbers_of_cores_do_not_mix(tune, monkeypatch):
    line = "matmul.mlir -s tiles.tfs -o best.tfs --study s.db --trials 1"
    monkeypatch.setattr(hosts, "usable_cores", lambda: 1)
    assert tune(line).exit_code == 0
    monkeypatch.setattr(hosts, "usable_cores", lambda: 2)
    assert "another number of threads: 1, not 2\n  help: give `--threads 1`" in tune(line).stderr
    assert tune(f"{line} --threads 1").exit_code == 0
    execute("UPDATE subject SET value = 'all' WHERE name = 'number of threads'")  # as release 0.1 wrote it
    assert tune(line).exit_code == 0


def test_a_processor_without_a_known_name(matmul, monkeypatch):
    unknown = hosts.Processor(evolve(targets.host(), cpu="future", l1_bytes=3), 1)
    monkeypatch.setattr(hosts.Processor, "here", lambda: unknown)
    schedule = transform_script.parse("require l1_bytes() == 3")
    assert transform_script.tune(matmul, schedule, objective="ops").cpu == "future"


def test_another_kind_of_file_is_left_alone(tune, folder):
    execute("CREATE TABLE mine (x)")
    for contents, message in [((folder / "s.db").read_bytes(), "is not a study"), (b"notes\n" * 99, "not a database")]:
        (folder / "s.db").write_bytes(contents)
        done = tune(COMMAND)
        assert done.exit_code == 1 and message in done.stderr and (folder / "s.db").read_bytes() == contents


def test_one_process_at_a_time(tune):
    with closing(Study("s.db")):
        assert "another process is using this study" in tune(COMMAND).stderr


@on_x86
def test_format_version_1_stays_readable(folder, monkeypatch):
    """Never make this file again: users have files like it."""
    shutil.copy(Path(__file__).with_name("study_v1.db"), "s.db")
    monkeypatch.delattr(Station, "measure")
    module, schedule = payload_ir.load("matmul.mlir"), transform_script.parse(STORED_SCHEDULE)
    result = transform_script.tune(module, schedule, objective="ops", cpu="x86-64", study="s.db")
    assert [(row.status, row.same_as) for row in result.trials] == [
        ("valid", None),
        ("valid", 0),
        ("refused", None),
        ("refused", None),
    ]
    assert (result.best, result.choices["depth"]) == (3279, "0")
