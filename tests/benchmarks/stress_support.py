"""What the parts of the stress benchmark share: its verdicts, processes and looks at a store."""

import json
import os
import re
import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tests import home_variables
from tests.support.assistants import SETUP_FLAGS, stop_event
from tests.support.machines import KEY, contents
from tests.support.store import IMPORTED_PROGRAM, Result, run

CANARY = "zqxcanary"  # Three letters would turn up by chance among the hashes of blocks.
HOOK = ("hook", *SETUP_FLAGS, "--backup")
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


def furnish_home(home):
    os.environ.update(home_variables(home))
    for name, settings in OWN_SETTINGS.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(json.dumps(settings, indent=2) + "\n")


def command(db, *argv):
    return [str(word) for word in (*IMPORTED_PROGRAM, "-q", "--db", db, *argv)]


def sync(folder):
    """The arguments of a sync, with the key that all of a trial's stores have."""
    return "sync", folder, "--key", KEY


def hook(event):
    """The arguments of the hook that `setup` writes. Bytes among arguments stand for stdin."""
    return (*HOOK, event.encode())


def split_input(argv):
    words = [word for word in argv if not isinstance(word, bytes)]
    return words, b"".join(word for word in argv if isinstance(word, bytes))


def codes_shown(db, session="one"):
    """The next proposals that the end of a turn shows, as the code of each text."""
    notice = prepare(db, *HOOK, stdin=stop_event(session))["systemMessage"]
    offers = re.findall(r"keep (\w+) or drop .*\n- (.*) \[inferred\]", notice)
    return {text: code for code, text in offers}


def start(db, *argv, under=(), **options):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*under, *command(db, *argv)], text=True, **{**streams, **options})


def finish(db, *argv, patience=60, **options):
    words, stdin = split_input(argv)
    process = start(db, *words, **options)
    try:
        out, err = process.communicate(stdin.decode(), timeout=patience)
    except subprocess.TimeoutExpired:
        process.kill()
        out, err = "", f"no end within {patience} s"
        process.wait()
    return Result(process.returncode, out, err)


def side_by_side(jobs):
    """A job is a list of runs, each a store and its arguments. Returns each run with its result."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        done = pool.map(lambda job: [(argv, finish(db, *argv)) for db, *argv in job], jobs)
    return [outcome for outcomes in done for outcome in outcomes]


def limited(**amounts):
    def apply():
        for name, amount in amounts.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (amount, amount))

    return apply


def processor_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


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
