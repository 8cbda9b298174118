"""The finished trials of a search, kept in SQLite."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_args

from attrs import asdict

from payload_ir.support.errors import Error, Location
from transform_script.tuning.choices import key_of
from transform_script.tuning.trials import Insight, Outcome, Status, Trial

FORMAT_VERSION = 1
SCHEDULE, THREADS = "schedule", "number of threads"
_APPLICATION_ID = int.from_bytes(b"tfsT")
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE subject (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE trials (
        number INTEGER PRIMARY KEY, candidate TEXT NOT NULL, status TEXT NOT NULL, value NUMERIC,
        reason TEXT NOT NULL, digest TEXT
    );
"""
_DETAILS = "CREATE TABLE IF NOT EXISTS details (number INTEGER PRIMARY KEY, json TEXT NOT NULL)"
"""What only guides the search. A study need not have it, for any trial or for all."""
_SUGGESTION = "CREATE TABLE IF NOT EXISTS suggestion (text TEXT NOT NULL)"
"""What `suggest` wrote, if that is the schedule: a later release may write something else."""
_ANOTHER_FILE = "give `--study` another file"


class Study:
    """With no path it is kept in memory. One process at a time may have a file open.

    Release 0.1 did not keep what `suggest` wrote, so its studies go on with a new suggestion. The trials of that are
    marked, and those of the other schedule stay, but are not `current`.
    """

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._location = Location.of_file("<study>" if path is None else os.fspath(path))
        with self._reporting():
            self._database = sqlite3.connect(":memory:" if path is None else os.path.abspath(path), timeout=1)
        try:
            with self._reporting():
                self._open()
        except Error:
            self.close()
            raise

    def _open(self) -> None:
        database = self._database
        database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
        if not database.execute("SELECT name FROM sqlite_master").fetchall():
            database.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
        if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
            raise Error("this database is not a study", self._location, help=_ANOTHER_FILE)
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) != FORMAT_VERSION:
            message = f"this study has format version {version}, and only version {FORMAT_VERSION} can be read"
            raise Error(message, self._location, help=f"upgrade transform-script, or {_ANOTHER_FILE}")
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        rows = database.execute("SELECT * FROM details") if "details" in tables else ()
        try:
            details = {number: dict(json.loads(text)) for number, text in rows}
            rows = database.execute("SELECT * FROM trials ORDER BY 1")
            self.trials = [_trial(details.get(row[0], {}), *row) for row in rows]
        except (AttributeError, TypeError, ValueError):
            raise Error("this study has a damaged trial", self._location, help=_ANOTHER_FILE) from None
        if any(trial.number != at for at, trial in enumerate(self.trials)):
            raise Error("this study lacks some of its trials", self._location, help=_ANOTHER_FILE)
        self.current = list(self.trials)
        self._lacks_its_suggestion, self._is_resuggested = 0 not in details, False
        self._marked = {number for number, own in details.items() if own.get("is_resuggested")}
        rows = database.execute("SELECT text FROM suggestion") if "suggestion" in tables and self.trials else ()
        self.suggestion: str | None = next((text for (text,) in rows), None)
        self.subject: dict[str, str] = dict(database.execute("SELECT * FROM subject")) if self.trials else {}
        if self.subject.get(THREADS) == "all":  # release 0.1 did not record how many that was
            del self.subject[THREADS]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as failure:
            if getattr(failure, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise Error("another process is using this study", self._location, help=_ANOTHER_FILE) from None
            raise Error(f"cannot use this file as a study: {failure}", self._location) from None

    def claim(self, subject: Mapping[str, str], suggestion: str | None = None) -> None:
        """Record what the trials are of. Those of anything else cannot be compared with new ones."""
        if suggestion is not None and self._lacks_its_suggestion and SCHEDULE in self.subject:
            self._is_resuggested = subject[SCHEDULE] != self.subject[SCHEDULE]
            subject = {**subject, SCHEDULE: self.subject[SCHEDULE]}
        self.current = [trial for trial in self.trials if (trial.number in self._marked) == self._is_resuggested]
        if different := [name for name, value in self.subject.items() if subject.get(name) != value]:
            name = different[0]
            old, new = self.subject[name], subject.get(name, "")
            detail = "" if old.startswith("sha256:") or new.startswith("sha256:") else f": {old}, not {new}"
            remedy = f"give `--threads {old}`, or {_ANOTHER_FILE}" if name == THREADS else _ANOTHER_FILE
            raise Error(f"this study was made with another {name}{detail}", self._location, help=remedy)
        with self._reporting(), self._database:
            self._database.execute("DELETE FROM subject")
            self._database.executemany("INSERT INTO subject VALUES (?, ?)", subject.items())
            if suggestion is not None:
                self._database.execute(_SUGGESTION)
                self._database.execute("DELETE FROM suggestion")
                self._database.execute("INSERT INTO suggestion VALUES (?)", (suggestion,))

    def add(self, trial: Trial) -> None:
        outcome = trial.outcome
        reason = outcome.reason.encode(errors="replace").decode()  # a file's name need not be UTF-8
        row = (trial.number, key_of(trial.candidate), outcome.status, outcome.value, reason, trial.digest)
        details = json.dumps({"costs": outcome.costs, "is_resuggested": self._is_resuggested, **asdict(trial.insight)})
        with self._reporting(), self._database:
            self._database.execute("INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?)", row)
            self._database.execute(_DETAILS)
            self._database.execute("INSERT OR REPLACE INTO details VALUES (?, ?)", (trial.number, details))
        self.trials.append(trial)
        self.current.append(trial)

    def close(self) -> None:
        self._database.close()


def _trial(
    details: Any, number: int, candidate: str, status: Status, value: float | None, reason: str, digest: str | None
) -> Trial:
    if status not in get_args(Status) or not isinstance(value, int | float | None):
        raise ValueError(status, value)
    decisions = {name: tuple(made) if isinstance(made, list) else made for name, made in json.loads(candidate).items()}
    costs, estimates = ({int(k): v for k, v in details.get(name, {}).items()} for name in ("costs", "estimates"))
    blamed = [(name, option) for name, option in details.get("blamed", ())]
    hazards = [(name, first, second) for name, first, second in details.get("hazards", ())]
    insight = Insight(details.get("bearing", {}), estimates, details.get("suspects", ()), blamed, hazards)
    return Trial(number, decisions, Outcome(status, value, reason, costs), digest, insight)
