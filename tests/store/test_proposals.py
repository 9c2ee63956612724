"""The proposal file: every form that reads, and the message for each that does not."""

import json

from tests.support.samples import CLEAN, FORMS, ITEMS, LINES
from tests.support.store import StoreTest, proposal, run


class Proposals(StoreTest):
    def imported(self, name, data):
        result = run("--db", self.folder / name, "-q", "propose", "-", stdin=data)
        self.assertEqual(result, (0, "", ""))
        return json.loads(run("--db", self.folder / name, "--json", "list").out)

    def test_every_form_reads_like_the_clean_file(self):
        self.set_clock("2026-03-01")
        clean = self.imported("clean", CLEAN)
        self.assertEqual(
            [(e["status"], e["origin"], e["kind"], e["importance"]) for e in clean],
            [("proposed", "inferred", "fact", 3), ("proposed", "inferred", "correction", 2)],
        )
        for name, data in FORMS.items():
            with self.subTest(name):
                self.assertEqual(self.imported(name, data), clean)
        self.assertEqual(self.imported("single", json.dumps(ITEMS[0])), clean[:1])

    def test_invalid_items_are_named_and_the_rest_imported(self):
        faults = {
            "quote is missing": {"text": "a"},
            "text is missing": proposal(" "),
            "text must be a string": proposal(5),
            "one of 1, 2, 3, not True": proposal("a", importance=True),
            "one of 1, 2, 3, not '2.5'": proposal("a", importance=2.5),
            "stated, inferred": proposal("a", origin="guessed"),
            "ambiguous": proposal("a", said_at="03/04/2026"),
            "before it starts": proposal("a", valid_from="2026-02-01", valid_until="2026-01-01"),
            "status is rejected": proposal("a", status="Rejected"),
            "expected an object": "just words",
        }
        data = json.dumps([*faults.values(), proposal("good")])
        result = self.run_command("-q", "--json", "propose", "-", stdin=data)
        self.assertEqual(result.status, 1)
        self.assertEqual(
            json.loads(result.out), {"proposed": 1, "duplicate": 0, "blocked": 0, "invalid": 10}
        )
        for position, cause in enumerate(faults, 1):
            self.assertRegex(result.err, f"item {position} skipped: .*{cause}")

    def test_an_unreadable_file_imports_nothing_from_any_file(self):
        self.add("something")
        good = self.folder / "good.json"
        good.write_text(LINES)
        for cause, data in {
            "empty": " \n",
            "line 3, column 2": LINES + "{broken\n",
            "line 3": "\n```json\n[{]\n```",
            "line 2 is not UTF-8": b'[\n{"text": "caf\xe9"}]',
            "nested too deeply": "[" * 200_000,
            "line 1 holds 5": "5",
            "line 1, column 1": "text,quote\na,b\n",
        }.items():
            with self.subTest(cause):
                self.refused(cause, "propose", good, "-", stdin=data)
        self.refused(
            "absent.json: (No such file|.*not f[io]u?nd)",
            "propose",
            good,
            self.folder / "absent.json",
        )

    def test_a_huge_file_is_refused_unread(self):
        with open(self.folder / "huge.json", "wb") as file:
            file.truncate(256 * 2**20 + 1)
        self.refused("over 256 MB", "propose", self.folder / "huge.json")

    def test_rewordings_that_are_the_same_text_are_duplicates(self):
        counts = self.propose("Likes tea", "likes  TEA.", proposal("Likes tea", scope="work"))
        self.assertEqual((counts["proposed"], counts["duplicate"]), (2, 1))

    def test_unknown_keys_draw_one_warning(self):
        data = json.dumps([proposal(text, colour="red") for text in "abc"])
        self.assertEqual(self.ok("propose", "-", stdin=data).err.count("colour"), 1)

    def test_a_lone_surrogate_is_stored_as_a_replacement_character(self):
        self.propose("half \ud83d an emoji")
        self.assertEqual(self.texts("list"), ["half \ufffd an emoji"])

    def test_one_store_s_list_is_another_s_proposals(self):
        self.set_clock("2026-03-01")
        self.add("Keeps bees", "--scope", "farm", "--category", "Profile", "--until", "30d")
        exported = self.ok("--json", "list", "--status", "approved").out
        (original,) = json.loads(exported)
        expected = {**original, "status": "proposed", "decided": None}
        self.assertEqual(self.imported("other", exported), [expected])
