"""Several stores in one test, each with its own clock, and the states that a kill can leave."""

import json
import shutil
import sys
from datetime import datetime, timedelta, timezone
from unittest import mock

import memstore
from tests.support.store import StoreTest, proposal, run

KEY = "0123456789abcdef" * 2
WRITING_CALLS = frozenset(
    "execute executemany open write flush close chmod mkdir remove rename replace".split()
)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def states_during(action, folder):
    """Every state of the folder's files around the calls that write: what a kill would leave."""
    states = [contents(folder)]

    def look(_frame, event, function):
        if event == "c_return" and function.__name__ in WRITING_CALLS:
            owner = getattr(function, "__self__", None)
            if not isinstance(owner, (str, bytes)) and (state := contents(folder)) != states[-1]:
                states.append(state)

    profiler = sys.getprofile()
    sys.setprofile(look)
    try:
        action()
    finally:
        sys.setprofile(profiler)
    return states


def put_back(state, folder):
    for path in contents(folder):
        path.unlink()
    for path, data in state.items():
        path.write_bytes(data)


class Machine:
    """A store in a folder of its own. Its clock is the test's, plus `skew` seconds."""

    def __init__(self, test, name):
        self.test = test
        self.home = test.folder / name
        self.db = self.home / "memstore.db"
        self.skew = 0

    def run(self, *argv, stdin=b""):
        self.test.moment += self.test.pace
        self.test.clock.return_value = self.test.moment + timedelta(seconds=self.skew)
        return run("--db", self.db, *argv, stdin=stdin)

    def ok(self, *argv, stdin=b""):
        result = self.run(*argv, stdin=stdin)
        self.test.assertEqual(result.status, 0, (argv, result))
        return result

    def json(self, *argv, stdin=b""):
        return json.loads(self.ok("--json", *argv, stdin=stdin).out)

    def add(self, *argv):
        return self.json("add", *argv)["id"]

    def propose(self, text, **fields):
        return self.json("propose", "-", stdin=json.dumps(proposal(text, **fields)))

    def sync(self, *flags):
        """With the key that all of the test's machines have."""
        return self.json("sync", self.test.shared, "--key", KEY, *flags)

    def live(self, *flags):
        return sorted(entry["text"] for entry in self.json("inject", *flags))

    def entry(self, text):
        """The newest with this text."""
        return [entry for entry in self.json("list") if entry["text"] == text][-1]

    def id_of(self, text):
        return self.entry(text)["id"]

    def view(self):
        """Its entries without their local ids, so that two stores can be compared."""
        entries = self.json("list")
        texts = {entry["id"]: entry["text"] for entry in entries}
        links = ("superseded_by", "replaces")
        unnumbered = (
            {**entry, "id": None, **{link: texts.get(entry[link]) for link in links}}
            for entry in entries
        )
        return sorted(map(json.dumps, unnumbered))


class MachinesTest(StoreTest):
    """Three machines and a folder that they share. Each command takes `pace`."""

    def setUp(self):
        super().setUp()
        self.clock = self.patch(mock.patch.object(memstore, "clock"))
        self.shared = self.folder / "shared"
        self.start_afresh()

    def start_afresh(self):
        for path in self.folder.iterdir():
            shutil.rmtree(path)
        self.shared.mkdir()
        self.moment = datetime(2026, 3, 1, tzinfo=timezone.utc)
        self.pace = timedelta(seconds=1)
        self.machines = self.a, self.b, self.c = [Machine(self, name) for name in "abc"]

    def sync_all(self, *flags):
        for machine in (*self.machines, *self.machines):
            machine.sync(*flags)

    def holders(self, word, folder=None):
        files = contents(folder or self.folder)
        return sorted(path for path, data in files.items() if word.encode() in data)
