import sqlite3
from contextlib import closing

import pytest

from payload_ir.support.errors import Error
from transform_script.tuning.study import Study


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("UPDATE trials SET candidate = '{'", "a damaged trial"),
        ("UPDATE trials SET candidate = '[1]'", "a damaged trial"),
        ("UPDATE trials SET value = 'fast'", "a damaged trial"),
        ("UPDATE trials SET status = 'good'", "a damaged trial"),
        ("CREATE TABLE details AS SELECT 0, '3'", "a damaged trial"),
        ("UPDATE trials SET number = 1", "lacks some of its trials"),
    ],
)
def test_a_damaged_study_is_refused_and_left_as_it_is(tmp_path, damage, message):
    path = tmp_path / "study.db"
    Study(path).close()
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"INSERT INTO trials VALUES (0, '{{}}', 'valid', 1, '', NULL); {damage}")
    before = path.read_bytes()
    with pytest.raises(Error, match=message):
        Study(path)
    assert path.read_bytes() == before
