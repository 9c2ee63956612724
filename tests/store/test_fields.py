"""Every field that a proposal can give reaches the store, a backup and another machine."""

from tests.support.store import StoreTest

COMMON = {
    "quote": "as I said",
    "source_id": "chat-1",
    "origin": "stated",
    "importance": 3,
    "scope": "farm",
    "said_at": "2026-01-05T00:00:00Z",
    "valid_from": "2026-01-06T00:00:00Z",
    "valid_until": "2099-01-01T00:00:00Z",
    "cues": ["honey", "bee hive"],
}
ITEMS = [
    {
        **COMMON,
        "text": "Lint:\n- all",
        "kind": "correction",
        "on_command": "make",
        "on_path": "*.c",
    },
    {**COMMON, "text": "Half done", "category": "handoff", "branch": "main", "sensitive": 1},
]
SET_BY_THE_STORE = {"id", "status", "superseded_by", "created", "decided", "shared", "replaces"}


class Fields(StoreTest):
    def setUp(self):
        super().setUp()
        self.propose(*ITEMS)
        self.ok("approve", 1, 2)
        self.ok("edit", 2, "--share")
        self.entries = self.json("list")

    def test_the_items_have_every_field_and_are_stored_as_given(self):
        for item, entry in zip(ITEMS, self.entries):
            self.assertEqual({name: entry[name] for name in item}, item)
            self.assertEqual(set(entry), SET_BY_THE_STORE.union(*ITEMS))

    def test_they_survive_a_backup(self):
        self.ok("backup", self.folder / "copy.db")
        self.db = self.folder / "new" / "memstore.db"
        self.ok("restore", self.folder / "copy.db")
        self.assertEqual(self.json("list"), self.entries)

    def test_they_survive_a_sync(self):
        shared = self.folder / "shared"
        shared.mkdir()
        self.ok("sync", shared)
        key = self.ok("sync", "--show-key").out.strip()
        self.db = self.folder / "new" / "memstore.db"
        self.ok("sync", shared, "--key", key)
        self.assertEqual(self.json("list"), self.entries)
