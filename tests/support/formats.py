"""Stores made from SQL, such as the frozen ones of each released format."""

import contextlib
import sqlite3

from tests.support.store import ROOT

FORMATS = ROOT / "tests" / "formats"
# These stand in a frozen store for the folder that it lies in, and for its embedding server.
OWN_FOLDER, OWN_SERVER = "/FOLDER", "/SERVER"


def write_store(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA synchronous = OFF;" + script)
    return path


def frozen_store(name, path, server=None):
    """Without a server of the test's own, embeddings are off."""
    script = (FORMATS / f"{name}.sql").read_text(encoding="utf-8")
    if server:
        script = script.replace(OWN_SERVER, server.url)
    elif OWN_SERVER in script:
        script += "DELETE FROM settings WHERE name GLOB 'embedding_*'; DELETE FROM vectors;"
    return write_store(path, script.replace(OWN_FOLDER, str(path.parent).replace("'", "''")))


def schema_of(path):
    """Each table and index, with the SQL that makes it. FTS5 makes its own tables."""
    own = "SELECT name, sql FROM sqlite_master WHERE name NOT GLOB 'sqlite_*' AND name NOT GLOB ?"
    with contextlib.closing(sqlite3.connect(path)) as db:
        return dict(db.execute(own, ["search_*"]))


def dump(path):
    """The SQL that makes this store again."""
    schema = schema_of(path)
    with contextlib.closing(sqlite3.connect(path)) as db:
        lines = [
            f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]}"
            for name in ("application_id", "user_version")
        ]
        lines += schema.values()

        def rows(table, columns):
            values = " || ', ' || ".join(f"quote({column})" for column in columns)
            return [row for (row,) in db.execute(f"SELECT {values} FROM {table}")]

        for table in (name for name in schema if schema[name].startswith("CREATE TABLE")):
            columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
            lines += (f"INSERT INTO {table} VALUES ({row})" for row in rows(table, columns))
        for name, highest in db.execute("SELECT * FROM sqlite_sequence"):
            lines.append(f"UPDATE sqlite_sequence SET seq = {highest} WHERE name = '{name}'")
        for row in rows("search", ["rowid", "terms"]):
            lines.append(f"INSERT INTO search (rowid, terms) VALUES ({row})")
    return "".join(f"{line};\n" for line in lines).replace(str(path.parent), OWN_FOLDER)
