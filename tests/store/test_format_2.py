"""A store, a record of use and a sync file of format 2 open as they were written."""

import json
import shutil

from tests.store.test_migration import FORMATS, write_store
from tests.support.store import StoreTest

ANSWERS = json.loads((FORMATS / "2.json").read_text(encoding="utf-8"))


class Format2(StoreTest):
    def test_the_store_and_its_record_of_use(self):
        write_store(self.db, (FORMATS / "2.sql").read_text(encoding="utf-8"))
        shutil.copy(FORMATS / "2.sent", f"{self.db}.sent")
        for call, rows in ANSWERS.items():
            answer = [{key: row[key] for key in rows[0]} for row in self.json(*call.split())]
            self.assertEqual(answer, rows, call)
        self.ok("check")
        self.assertEqual(self.propose("Operator owns a canary")["blocked"], 1)
        self.assertEqual(self.add("A new id"), 12)

    def test_the_sync_file(self):
        shared = self.folder / "shared"
        shared.mkdir()
        shutil.copy(FORMATS / "2.sync", shared)
        self.ok("sync", shared)
        names = [name for name in ANSWERS["list"][0] if name not in ("id", "superseded_by")]
        arrived, written = (
            [[entry[name] for name in names] for entry in entries]
            for entries in (self.json("list"), ANSWERS["list"])
        )
        self.assertCountEqual(arrived, written)
        self.assertEqual(self.propose("Operator owns a canary")["blocked"], 1)
