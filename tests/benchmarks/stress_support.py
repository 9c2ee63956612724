"""What the parts of the stress benchmark share: its verdicts, processes and looks at a store."""

import json
import os
import py_compile
import resource
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from tests.support.store import ROOT, Result, run

CANARY = "zqx"
HOST_VARIABLES = "CLAUDE_CONFIG_DIR CODEX_HOME GEMINI_CLI_HOME XDG_CONFIG_HOME APPDATA".split()
OWN_SETTINGS = {
    ".claude/settings.json": {"theme": "dark", "permissions": {"deny": ["Bash(rm *)"]}},
    ".claude.json": {"projects": {"shop": {"trusted": True}}},
    ".gemini/settings.json": {"vimMode": True},
}
# A model whose cues repeat a word of the note, so that they too would betray a forgotten one.
ANSWER = r"""sed -n 's/^Note \([1-9][0-9]*\): \([a-zA-Z0-9]*\).*/\1: \2, hint, clue/p'"""
failures = []


def expect(holds, what):
    if not holds:
        failures.append(what)
        print("  FAILED:", what, flush=True)


def move_home(home):
    """For this process and its children, so that no default finds real settings or a real store."""
    for name in (*HOST_VARIABLES, "MEMSTORE_DB", "MEMDIR"):
        os.environ.pop(name, None)
    os.environ["HOME"] = os.environ["USERPROFILE"] = str(home)


def furnish_home(home):
    move_home(home)
    for name, settings in OWN_SETTINGS.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(json.dumps(settings, indent=2) + "\n")


@cache
def compiled_folder():
    """Compiling the script would be most of each of some thousand short runs."""
    folder = tempfile.TemporaryDirectory()
    py_compile.compile(ROOT / "memstore.py", Path(folder.name, "memstore.pyc"), doraise=True)
    return folder


def command(db, *argv):
    program = Path(compiled_folder().name, "memstore.pyc")
    return [str(word) for word in (sys.executable, "-S", program, "-q", "--db", db, *argv)]


def start(db, *argv, under=(), **options):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*under, *command(db, *argv)], text=True, **{**streams, **options})


def finish(db, *argv, patience=60, **options):
    process = start(db, *argv, **options)
    try:
        out, err = process.communicate(timeout=patience)
    except subprocess.TimeoutExpired:
        process.kill()
        out, err = "", f"no end within {patience} s"
        process.wait()
    return Result(process.returncode, out, err)


def side_by_side(jobs):
    """A job is a list of runs, each a store and its arguments. Returns each run with its result."""
    compiled_folder()
    with ThreadPoolExecutor(len(jobs)) as pool:
        done = pool.map(lambda job: [(argv, finish(db, *argv)) for db, *argv in job], jobs)
    return [outcome for outcomes in done for outcome in outcomes]


def limited(**amounts):
    def apply():
        for name, amount in amounts.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (amount, amount))

    return apply


def prepare(db, *argv, stdin=b""):
    result = run("-q", "--db", db, "--json", *argv, stdin=stdin)
    if result.status:
        raise SystemExit(f"could not prepare a trial: {argv}: {result.err}")
    return json.loads(result.out)


def state(db, fields=("text", "status")):
    """None if the store does not open."""
    listed = run("--db", db, "--json", "list")
    if listed.status:
        return None
    return [tuple(entry[name] for name in fields) for entry in json.loads(listed.out)]


def is_sound(db):
    return run("--db", db, "check").status == 0


def is_one_plain_message(err):
    return len(err.splitlines()) == 1 and "unexpected" not in err


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def holding_canary(folder):
    return [path.name for path, data in contents(folder).items() if CANARY.encode() in data]


def partials(folder):
    return [path.name for path in folder.rglob("*.partial*")]


def is_json(data):
    try:
        return isinstance(json.loads(data), dict)
    except ValueError:
        return False


def fresh_copy(origin, target):
    shutil.rmtree(target, ignore_errors=True)
    return shutil.copytree(origin, target) / "memstore.db"
