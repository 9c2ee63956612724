"""The proposal file: every form that reads, and the message for each that does not."""

import json

from tests.support.assistants import AssistantTest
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


OLD, NEW = "Prices:\n- are in cents\n- round up", "Prices:\n- are in cents\n- round down"


class Amendments(AssistantTest):
    def test_the_whole_text_of_a_live_entry_names_what_is_replaced(self):
        self.add(OLD, "--scope", "shop", "--kind", "correction", "--importance", 3)
        self.propose(proposal(NEW, replaces=OLD.replace("\n", "\r\n  ").upper()))
        self.assertRegex(self.ok("review").out, "replaces +#1 CORRECTION: Prices:")
        self.assertEqual(self.texts("inject", "--scope", "shop"), [OLD])
        self.ok("approve", "--all")
        self.assertEqual(self.texts("inject", "--scope", "shop"), [NEW])
        self.assertEqual(self.fields(2, "scope", "kind", "importance"), ["shop", "correction", 3])

    def test_the_successor_of_an_entry_without_a_scope_has_none(self):
        self.add(OLD)
        self.load(proposal(NEW, replaces=OLD, scope="shop"))
        self.assertEqual(self.texts("inject"), [NEW])

    def test_nothing_else_names_an_entry(self):
        self.add(OLD, "--scope", "shop")
        self.ok("expire", self.add("Prices are in euros"))
        for number, fields in enumerate(
            [
                *({"replaces": name} for name in (1, "1", "Prices:", "round up", [OLD], "")),
                {"replaces": "Prices are in euros"},
                {"replaces": OLD, "scope": "mill"},
            ]
        ):
            self.load(proposal(f"Rule {number}", **fields))
        self.assertEqual(self.ids("list", "--status", "superseded"), [])
        self.assertEqual(len(self.ids("list", "rule", "--status", "approved")), 8)

    def test_of_two_projects_with_the_text_only_its_own_is_amended(self):
        for scope in ("shop", "mill"):
            self.add(OLD, "--scope", scope)
        self.load(proposal("Whose is this?", replaces=OLD))
        self.load(proposal(NEW, replaces=OLD, scope="mill"))
        self.assertEqual(self.ids("list", "--status", "superseded"), [2])

    def test_a_rule_can_be_amended_back(self):
        self.add(OLD)
        self.load(proposal(NEW, replaces=OLD))
        self.load(proposal(OLD, replaces=NEW, quote="as it was"))
        self.assertEqual(self.texts("inject"), [OLD])

    def test_importing_the_same_file_again_undoes_nothing(self):
        first, second = proposal(OLD), proposal(NEW, replaces=OLD)
        third = proposal(OLD, replaces=NEW, quote="as it was")
        for item in (first, second, third):
            self.load(item)
        self.assertEqual(self.propose(first, second, third)["duplicate"], 3)


class Folders(AssistantTest):
    def test_the_folder_tells_two_projects_of_one_name_apart(self):
        folders = [self.repository(f"{owner}/api") for owner in ("work", "home")]
        items = [proposal(f.parent.name, scope="api", folder=str(f)) for f in folders]
        self.assertNotIn("unknown", self.ok("propose", "-", stdin=json.dumps(items)).err)
        self.ok("approve", "--all")
        for folder in folders:
            self.work_in(folder / "src")
            self.assertEqual(self.texts("inject", "--here"), [folder.parent.name])

    def test_one_that_is_not_here_leaves_the_scope_and_none_gives_one(self):
        for number, folder in enumerate((str(self.folder / "gone"), "", "\0", 5, ["a"])):
            self.propose(proposal(f"Rule {number}", scope="api", folder=folder))
        self.propose(proposal("Rows", folder=str(self.repository("shop"))))
        self.assertEqual([entry["scope"] for entry in self.json("list")], [*["api"] * 5, None])


class ForgottenLines(StoreTest):
    SECTION = "## Git\n\n- Sign each commit\n- Never push to\n  the main branch\n1. [ ] Tag it"

    def test_a_section_does_not_bring_one_back(self):
        for number, text in enumerate(
            ("sign each commit.", "Never push to the main branch", "Tag it", "- Sign each commit")
        ):
            for quote in (self.SECTION, "## Git"):
                with self.subTest(text=text, quote=quote):
                    self.db = self.folder / f"{number}-{len(quote)}.db"
                    self.ok("forget", "--id", self.add(text))
                    section = proposal(self.SECTION, quote=quote)
                    counts = self.propose(section, "## Style\n- Sign each letter")
                    self.assertEqual((counts["blocked"], counts["proposed"]), (1, 1))
                    self.ok("unblock", "--text", text)
                    self.assertEqual(self.propose(section)["proposed"], 1)

    def test_nor_one_that_was_reworded_from_the_same_file(self):
        self.propose(proposal("Git: sign commits", quote="Sign each commit", source_id="rules"))
        self.ok("forget", "--id", 1)
        for source, blocked in {"rules": 1, "other rules": 0}.items():
            self.assertEqual(
                self.propose(proposal(self.SECTION, source_id=source))["blocked"], blocked
            )


class ChangedSections(StoreTest):
    def import_sections(self, *texts):
        source = "CLAUDE.md:0000aaaa@1111bbbb"
        self.propose(*({"text": text, "quote": text, "source_id": source} for text in texts))
        self.ok("approve", "--all")
        return sorted(self.texts("inject"))

    def test_a_section_replaces_what_the_file_had_under_its_heading(self):
        self.import_sections("Style\n- Wrap at 100", "Git\n- Sign commits")
        now = ["Git\n- Sign commits", "Style\n- Wrap at 120"]
        self.assertEqual(self.import_sections(*now), now)

    def test_but_not_one_that_the_file_still_has(self):
        self.import_sections("Style\n- Wrap at 100")
        now = ["Style\n- Use tabs", "Style\n- Wrap at 100"]
        self.assertEqual(self.import_sections(*now), now)
