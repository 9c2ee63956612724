"""Ways to drive memstore as a user does, against a temporary store."""

import compileall
import contextlib
import io
import json
import os
import shlex
import sqlite3
import subprocess
import sys
import tempfile
import unittest
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import memstore
from tests import home_variables, set_time_zone

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = [sys.executable, str(ROOT / "memstore.py")]
# Python compiles a script at every start, which takes far longer than most commands do. So most
# processes import the module, and share one compilation even under PYTHONDONTWRITEBYTECODE.
IMPORTED_PROGRAM = [
    sys.executable,
    "-S",
    "-c",
    f"import sys; sys.path.insert(0, {str(ROOT)!r}); import memstore; sys.exit(memstore.main())",
]
compileall.compile_dir(ROOT, maxlevels=0, quiet=2)


def can_make_links():
    """Windows allows it only to some accounts, and Wine claims success and does nothing."""
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(OSError):
        os.symlink(folder, os.path.join(folder, "link"))
        return os.path.islink(os.path.join(folder, "link"))
    return False


on_windows = os.name == "nt"
needs_windows = unittest.skipUnless(on_windows, "needs Windows")
needs_posix = unittest.skipIf(on_windows, "Windows has no POSIX shell, signals or terminal")
needs_modes = unittest.skipIf(on_windows, "Windows has no permission bits")
needs_links = unittest.skipUnless(can_make_links(), "symbolic links can't be made here")


def bare_environment(home, **variables):
    """For a child that is to inherit nothing but what Python needs in order to start."""
    needed = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "PATH", "TEMP") if on_windows else ()
    inherited = {name: os.environ[name] for name in needed if name in os.environ}
    return {**inherited, **home_variables(home), "TZ": os.environ["TZ"], **variables}


def python_command(script, *arguments):
    """A line that runs a Python file, for the system's own shell."""
    words = [sys.executable, "-S", str(script), *map(str, arguments)]
    return " ".join(f'"{word}"' for word in words) if on_windows else shlex.join(words)


class Result(NamedTuple):
    status: int
    out: str
    err: str


def run(*argv, stdin=b""):
    """The whole command line, in this process, which is many times faster than a new one."""
    data = stdin.encode() if isinstance(stdin, str) else stdin
    out, err = io.StringIO(), io.StringIO()
    keyboard = mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(data), "utf-8"))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), keyboard:
        status = memstore.main([str(word) for word in argv])
    return Result(status, out.getvalue(), err.getvalue())


def sql(path, statement, *parameters):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement, parameters).fetchall()


def proposal(text, **fields):
    return {"text": text, "quote": text, **fields}


def hook_event(prompt=None):
    name = "SessionStart" if prompt is None else "UserPromptSubmit"
    return json.dumps({"hook_event_name": name, "prompt": prompt})


def tool_call(name, **arguments):
    params = {"name": name, "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}) + "\n"


def dying_program(function, *, after=False, unless="False"):
    """The program, made to die without any clean-up before or after one of its functions runs.

    The name may be a method's, as in "Store.save". `unless` is an expression over `args`.
    """
    script = f"""
import os, sys
sys.path.insert(0, {str(ROOT)!r})
import memstore
original = memstore.{function}
def die(*args, **named):
    if {unless}:
        return original(*args, **named)
    if {after}:
        original(*args, **named)
    os._exit(137)
owner, _, name = "memstore.{function}".rpartition(".")
if isinstance(vars(eval(owner)).get(name), (staticmethod, classmethod)):
    die = staticmethod(die)
memstore.{function} = die
sys.exit(memstore.main())"""
    return [sys.executable, "-S", "-c", script]


def on_each_connection(prepare):
    """A patcher that hands each new database connection to `prepare`."""
    connect = sqlite3.connect

    def prepared(*args, **named):
        db = connect(*args, **named)
        prepare(db)
        return db

    return mock.patch.object(sqlite3, "connect", prepared)


def skip_waiting_for_the_disk(db):
    # A damaged file is for the program to find.
    with contextlib.suppress(sqlite3.DatabaseError):
        db.cursor().execute("PRAGMA synchronous = OFF")


class StoreTest(unittest.TestCase):
    """Each test has its own folder, which is also its home, so no default finds a real store."""

    maxDiff = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()
        self.db = self.folder / "store" / "memstore.db"
        unset = dict.fromkeys(("MEMSTORE_DB", "MEMDIR", "NO_COLOR"), "")
        self.patch(mock.patch.dict(os.environ, **home_variables(self.folder), **unset))
        # No test cuts the power, so none needs to wait for the disk.
        self.patch(on_each_connection(skip_waiting_for_the_disk))
        self.patch(mock.patch.object(os, "fsync", os.fstat))

    def patch(self, patcher):
        self.addCleanup(patcher.stop)
        return patcher.start()

    def set_clock(self, when):
        moment = datetime.fromisoformat(when).replace(tzinfo=timezone.utc)
        if not hasattr(self, "clock"):
            self.clock = self.patch(mock.patch.object(memstore, "clock"))
        self.clock.return_value = moment

    def set_time_zone(self, zone):
        self.addCleanup(set_time_zone, os.environ["TZ"])
        set_time_zone(zone)

    def run_command(self, *argv, stdin=b""):
        return run("--db", self.db, *argv, stdin=stdin)

    def ok(self, *argv, stdin=b""):
        result = self.run_command(*argv, stdin=stdin)
        self.assertEqual(result.status, 0, result)
        return result

    def json(self, *argv, stdin=b""):
        return json.loads(self.ok("--json", *argv, stdin=stdin).out)

    def refused(self, cause, *argv, stdin=b""):
        """Exit 2, one line that names the cause, and not a byte changed."""
        before = self.db.read_bytes() if self.db.is_file() else None
        result = self.run_command("-q", *argv, stdin=stdin)
        self.assertEqual(result.status, 2, result)
        self.assertRegex(result.err, rf"\Aerror: (?!unexpected).*(?:{cause}).*\n\Z")
        if before is not None:
            self.assertEqual(self.db.read_bytes(), before)

    def add(self, *argv):
        return self.json("add", *argv)["id"]

    def propose(self, *items):
        items = [proposal(item) if isinstance(item, str) else item for item in items]
        return self.json("propose", "-", stdin=json.dumps(items))

    def load(self, *items):
        self.propose(*items)
        self.ok("approve", "--all")

    def texts(self, *argv, stdin=b""):
        return [entry["text"] for entry in self.json(*argv, stdin=stdin)]

    def ids(self, *argv):
        return [entry["id"] for entry in self.json(*argv)]

    def fields(self, entry_id, *names):
        entry = self.json("show", entry_id)
        return [entry[name] for name in names]

    def spawn(self, *argv, program=IMPORTED_PROGRAM, **options):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*program, "--db", str(self.db), *map(str, argv)]
        process = subprocess.Popen(command, **{**streams, **options})
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def run_process(self, *argv, stdin=b"", **options):
        process = self.spawn(*argv, **options)
        out, err = process.communicate(stdin, timeout=120)
        return Result(process.returncode, (out or b"").decode(), err.decode())

    def assert_private(self, *paths):
        """Windows has no permission bits, so there they need only exist."""
        for path in paths:
            mode = path.stat().st_mode & 0o777
            if not on_windows:
                self.assertEqual(mode, 0o700 if path.is_dir() else 0o600, path)

    def files_holding(self, text):
        """Every file beside the store, snapshots included, with these bytes in any case."""
        files = (path for path in self.db.parent.rglob("*") if path.is_file())
        return [path.name for path in files if text.encode().lower() in path.read_bytes().lower()]
