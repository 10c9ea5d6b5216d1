"""Reading a database beside real writers, which fail at once if they are made to wait."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from collectord.system import sqlite
from collectord.system.sqlite import Busy, Database, Unreadable
from tests.support import HOUR, set_age, write

ROWS = 60
# Each commit gives every row, on many pages, the same new number.
WRITER = """
import sqlite3, sys, time
path, mode, reconnects = sys.argv[1:]
connection = None
for n in range(1, 301):
    if connection is None:
        connection = sqlite3.connect(path, timeout=0)
        connection.execute(f"PRAGMA journal_mode = {mode}")
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute(f"PRAGMA cache_size = {2 if n % 2 else 100}")
    connection.execute("UPDATE t SET n = -1")
    connection.rollback()
    connection.execute("UPDATE t SET n = ?", (n,))
    connection.commit()
    if reconnects:
        connection = connection.close()
    time.sleep(0.002)
"""
DYING = """
import os, sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
connection.execute("PRAGMA cache_size = 2")
connection.execute("UPDATE t SET n = 7")
connection.commit()
connection.execute("UPDATE t SET n = 8")
os._exit(0)
"""


def execute(path, script):
    with closing(sqlite3.connect(path, timeout=0)) as connection:
        connection.executescript(script)
    return str(path)


def made(root, mode="DELETE", name="a.db"):
    rows = "INSERT INTO t VALUES (0, zeroblob(3000));" * ROWS
    return execute(root / name, f"PRAGMA journal_mode = {mode}; BEGIN; CREATE TABLE t (n, filler); {rows} COMMIT")


def files(root):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in root.iterdir()}


@pytest.mark.parametrize(("mode", "reconnects"), [("DELETE", ""), ("TRUNCATE", "y"), ("WAL", ""), ("WAL", "y")])
def test_a_writer_never_waits_and_no_answer_is_torn(root, monkeypatch, mode, reconnects):
    monkeypatch.setattr(sqlite, "PATIENCE", 60)
    database, seen = Database(path := made(root, mode)), [0]
    with subprocess.Popen([sys.executable, "-c", WRITER, path, mode, reconnects], stderr=subprocess.PIPE) as writer:
        while writer.poll() is None:
            rows = database.rows("SELECT n FROM t")
            assert rows == [rows[0]] * ROWS and rows[0][0] >= seen[-1]
            seen.append(rows[0][0])
        assert (writer.returncode, writer.stderr.read()) == (0, b"")
    assert len(set(seen)) > 3
    assert database.rows("SELECT n FROM t LIMIT 1") == [(300,)]


@pytest.mark.parametrize("mode", ["DELETE", "WAL"])
def test_nothing_is_written_beside_it(root, mode):
    path, before = made(root, mode, "a ?#%41\udcff.db"), files(root)
    assert Database(path).rows("SELECT count(*) FROM t") == [(ROWS,)]
    assert files(root) == before


def test_the_log_of_a_killed_writer_is_read_and_left_as_it_is(root, tmp_path):
    subprocess.run([sys.executable, "-c", DYING, path := made(root, "WAL")], check=True)
    before = files(root)
    os.symlink(path, tmp_path / "link.db")
    assert Database(str(tmp_path / "link.db")).rows("SELECT n FROM t") == [(7,)] * ROWS
    assert files(root) == before
    os.remove(f"{path}-shm")
    with pytest.raises(Unreadable, match="lacks a -shm"):
        Database(path).rows("SELECT n FROM t")
    assert set(files(root)) == {"a.db", "a.db-wal"}


def test_half_a_commit_is_neither_read_nor_undone(root, monkeypatch):
    monkeypatch.setattr(sqlite, "PATIENCE", 0)
    subprocess.run([sys.executable, "-c", DYING, path := made(root)], check=True)
    database = Database(path)
    with pytest.raises(Busy):
        database.rows("SELECT n FROM t")
    set_age(root, HOUR)
    before = files(root)
    with pytest.raises(Unreadable, match="died within a commit"):
        database.rows("SELECT n FROM t")
    assert files(root) == before
    execute(path, "SELECT n FROM t")
    assert database.rows("SELECT n FROM t") == [(7,)] * ROWS


def test_a_database_that_is_copied_over_is_read_afresh(root):
    database, other = Database(execute(made(root), "UPDATE t SET n = 2")), made(root, name="b.db")
    assert database.rows("SELECT n FROM t LIMIT 1") == [(2,)]
    shutil.copyfile(execute(other, "UPDATE t SET n = 3"), database.path)
    assert database.rows("SELECT n FROM t LIMIT 1") == [(3,)]


def test_only_plain_tables_are_read(root):
    endless = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT n FROM c"
    database = Database(execute(made(root), f"CREATE VIEW v AS {endless}; CREATE VIRTUAL TABLE f USING fts5(n)"))
    assert [database.columns(name) for name in ("t", "v", "f", "absent")] == [["n", "filler"], [], [], []]
    for query in ("SELECT n FROM v", "DELETE FROM t", f"ATTACH '{root}/b.db' AS b", "SELECT zeroblob(9)"):
        with pytest.raises(Unreadable, match=r"authoriz|prohibited"):
            database.rows(query)


def test_a_query_has_a_limit(root, monkeypatch):
    monkeypatch.setattr(sqlite, "MAX_STEPS", 10_000)
    with pytest.raises(Unreadable, match="past the limit of 10,000 steps"):
        Database(made(root)).rows("SELECT count(a.n) FROM t a, t b, t c")


@pytest.mark.parametrize(("kept", "said"), [(slice(50, None), "not a database"), (slice(9000), "malformed")])
def test_damage_is_an_error_with_its_cause(root, kept, said):
    made(root)
    path = write(root / "b.db", (root / "a.db").read_bytes()[kept])
    with pytest.raises(Unreadable, match=said):
        Database(str(path)).rows("SELECT n FROM t")


def test_a_busy_database_is_waited_for_once_and_not_for_each_run(root, monkeypatch):
    subprocess.run([sys.executable, "-c", DYING, path := made(root)], check=True)
    pauses = []
    clock = SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append, time=time.time)
    monkeypatch.setattr(sqlite, "time", clock)
    for _ in range(20):
        with pytest.raises(Busy):
            Database(path).rows("SELECT n FROM t")
    assert sqlite.PATIENCE < sum(pauses) < 2 * sqlite.PATIENCE
