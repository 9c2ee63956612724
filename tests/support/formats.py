"""Stores made from SQL, such as the frozen ones of each released format."""

import contextlib
import sqlite3

from tests.support.store import ROOT

FORMATS = ROOT / "tests" / "formats"


def write_store(path, script):
    path.parent.mkdir(exist_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)
    return path


def frozen_store(name, path):
    return write_store(path, (FORMATS / f"{name}.sql").read_text(encoding="utf-8"))
