"""A later release, made by patching a copy of the source, needs only the table and a step."""

import re
import types
from unittest import mock

from tests.support import store as support
from tests.support.machines import MachinesTest
from tests.support.store import ROOT, sql

NEW_FIELD = """
    mood: str | None = field(
        None, cleaner=one_line, longest=50, proposed=True, flag="--mood M", help="how it felt"
    )"""
AFTER_THE_FIRST_FIELD = r"(?s)class Entry\(NamedTuple\):.*?\n    id: [^\n]*"
AFTER_THE_LAST_STEP = r"(?s)\nMIGRATIONS\b.*?(?=\n\)\n)"


def later_release(additions):
    """A patcher for the program, with each addition put after the match of its pattern."""
    source = (ROOT / "memstore.py").read_text(encoding="utf-8")
    for pattern, addition in additions.items():
        place = re.search(pattern, source).end()
        source = source[:place] + addition + source[place:]
    program = types.ModuleType("memstore")
    program.__file__ = str(ROOT / "memstore.py")
    exec(compile(source, "later memstore.py", "exec"), vars(program))
    return mock.patch.object(support, "memstore", program)


class LaterRelease(MachinesTest):
    def test_a_new_field_survives_add_propose_backup_restore_and_sync(self):
        self.a.add("Rows")
        self.a.ok("backup", self.folder / "earlier.db")
        step = '\n    ("ALTER TABLE entries ADD mood TEXT",),'
        self.patch(later_release({AFTER_THE_FIRST_FIELD: NEW_FIELD, AFTER_THE_LAST_STEP: step}))
        self.a.add("Sings", "--mood", "glad")
        self.a.propose("Hums", mood="calm")
        self.a.ok("approve", "--all")
        self.a.ok("backup", self.folder / "later.db")
        self.a.ok("restore", self.folder / "earlier.db")
        self.assertEqual(self.moods(self.a), {"Rows": None})
        self.a.ok("restore", self.folder / "later.db")
        self.sync_all()
        for machine in (self.a, self.b):
            self.assertEqual(self.moods(machine), {"Rows": None, "Sings": "glad", "Hums": "calm"})
            machine.ok("check")

    def moods(self, machine):
        return {entry["text"]: entry["mood"] for entry in machine.json("list")}

    def test_a_step_can_reindex(self):
        self.a.add("Keeps zebus")
        self.assertEqual(self.a.live("--related", "a yak"), [])
        ((version,),) = sql(self.a.db, "PRAGMA user_version")
        new_topic = {r'\nTOPICS = """': "\ncattle: yak zebus"}
        with later_release({**new_topic, AFTER_THE_LAST_STEP: "\n    (Store.reindex,),"}):
            self.assertEqual(self.a.live("--related", "a yak"), ["Keeps zebus"])
            self.a.ok("check")
        self.assertEqual(sql(self.a.db, "PRAGMA user_version"), [(version + 1,)])
        self.assertIn("newer", self.a.run("list").err)
