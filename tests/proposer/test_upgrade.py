"""What was forgotten from a rules file under release 1.4.0 stays out, though it now gives sections.

tests/formats/proposer_list_1.4.0.json has a rules file and what that release proposed from it.
"""

import json

from tests import home_variables
from tests.proposer import support
from tests.support.store import ROOT, StoreTest

RECORDED = json.loads((ROOT / "tests/formats/proposer_list_1.4.0.json").read_bytes())
SOURCE_ID = RECORDED["proposals"][0]["source_id"]


class UpgradeTests(StoreTest):
    def proposals(self, project="shop"):
        home = self.folder.resolve()
        path = home / project / "CLAUDE.md"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(RECORDED["file"].encode())
        return support.run("--list", path, **home_variables(home)).items

    def test_the_source_id_is_the_same(self):
        self.assertEqual({item["source_id"] for item in self.proposals()}, {SOURCE_ID})

    def test_a_forgotten_item_does_not_come_back_inside_its_section(self):
        sections = self.proposals()
        for number, item in enumerate(RECORDED["proposals"]):
            with self.subTest(item["text"]):
                self.db = self.folder / f"{number}.db"
                self.load(item)
                self.ok("forget", "--yes", "--id", *self.ids("list"))
                self.assertEqual(self.propose(*sections)["proposed"], len(sections) - 1)
                self.assertNotIn(item["quote"].splitlines()[0], self.ok("review").out)

    def test_forgetting_one_file_spares_its_twin_and_the_shared_part_takes_both(self):
        shop, mill = self.proposals("shop"), self.proposals("mill")
        self.load(*shop, *({**item, "scope": "mill"} for item in mill))
        self.ok("forget", "--yes", "--source", SOURCE_ID)
        self.assertEqual(len(self.ids("list")), len(mill))
        self.ok("forget", "--yes", "--source", SOURCE_ID.partition("@")[0])
        self.assertEqual(self.ids("list"), [])
