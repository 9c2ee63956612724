"""What was decided about a list under release 1.3.0 holds, though its items are now worded anew.

tests/formats/proposer_list_1.3.0.json has a rules file and what that release proposed from it.
"""

import json

from tests.proposer import support
from tests.support.store import ROOT, StoreTest

RECORDED = json.loads((ROOT / "tests/formats/proposer_list_1.3.0.json").read_bytes())
FORMER_ID = RECORDED["proposals"][0]["source_id"]


class UpgradeTests(StoreTest):
    def proposals(self, folder="shop", *options):
        path = self.folder / folder / "CLAUDE.md"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(RECORDED["file"].encode())
        return support.run("--list", path, *options).items

    def test_the_id_is_the_former_one_with_an_ending(self):
        for item in self.proposals():
            self.assertRegex(item["source_id"], rf"\A{FORMER_ID}@[0-9a-f]{{8}}\Z")

    def test_parts_are_given_only_where_the_quote_has_changed(self):
        parts = {item["quote"].split()[0]: item.get("parts") for item in self.proposals()}
        self.assertIsNone(parts["Force-push"])
        self.assertEqual(parts["Bump"], ["Bump the version", "Tag the commit"])

    def test_what_was_approved_is_not_doubled(self):
        self.load(*RECORDED["proposals"])
        self.assertEqual(self.propose(*self.proposals())["proposed"], 0)

    def test_nor_is_it_under_a_source_that_the_operator_named(self):
        self.load(*({**item, "source_id": "rules"} for item in RECORDED["proposals"]))
        self.assertEqual(self.propose(*self.proposals("shop", "--source", "rules"))["proposed"], 0)

    def test_what_was_rejected_or_forgotten_is_not_proposed_again(self):
        self.propose(*RECORDED["proposals"])
        self.ok("reject", 1, 3)
        self.ok("forget", "--yes", *(f"--id={number}" for number in (2, 4, 5, 6, 7)))
        self.assertEqual(self.propose(*self.proposals())["proposed"], 0)

    def test_forgetting_one_file_spares_its_twin_and_the_former_id_takes_both(self):
        shop, mill = self.proposals("shop"), self.proposals("mill")
        self.load(*shop, *({**item, "scope": "mill"} for item in mill))
        self.ok("forget", "--yes", "--source", shop[0]["source_id"])
        self.assertEqual(len(self.ids("list")), len(mill))
        self.ok("forget", "--yes", "--source", FORMER_ID)
        self.assertEqual(self.ids("list"), [])
