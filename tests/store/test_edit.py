"""edit, sharing, and the filters of list."""

import re
import shlex

from tests.support.assistants import AssistantTest
from tests.support.store import proposal

EVIDENCE = {
    "quote": "I keep bees",
    "source_id": "chat-1",
    "said_at": "2026-01-05T00:00:00Z",
    "valid_until": "2099-01-01T00:00:00Z",
    "cues": ["honey", "bee hive"],
}


class Edit(AssistantTest):
    def setUp(self):
        super().setUp()
        self.set_clock("2026-02-01")
        self.propose(proposal("Keeps beez", **EVIDENCE), proposal("Likes tee", **EVIDENCE))
        self.ok("approve", 1)
        self.set_clock("2026-03-01")

    def edit(self, *argv):
        return self.json("edit", *argv)[0]

    def test_new_words_keep_the_evidence_and_the_status(self):
        for number, status in {1: "approved", 2: "proposed"}.items():
            edited = self.edit(number, "--text", f"Mended {number}")
            self.assertEqual({name: edited[name] for name in EVIDENCE}, EVIDENCE)
            self.assertEqual((edited["status"], edited["created"][:10]), (status, "2026-02-01"))
        self.assertEqual(self.texts("inject", "--related", "honey"), ["Mended 1"])
        self.assertEqual((self.ids("review"), self.texts("review")), ([2], ["Mended 2"]))
        self.ok("check")

    def test_every_flag_of_add_sets_its_field_and_leaves_the_past_alone(self):
        past = self.json("list", "--as-of", "2026-02-15", "--status", "approved")
        for flag, name, value in (
            ("--importance", "importance", 3),
            ("--until", "valid_until", "2098-01-01T00:00:00Z"),
            ("--from", "valid_from", "2026-01-01T00:00:00Z"),
            ("--kind", "kind", "correction"),
            ("--category", "category", "hobby"),
            ("--quote", "quote", "bees, I said"),
            ("--source", "source_id", "chat-2"),
            ("--scope", "scope", "farm"),
            ("--text", "text", "Keeps bees"),
        ):
            self.edit(1, flag, value)
            self.assertEqual(self.ids("inject", "--scope", "farm"), [1], flag)
            self.assertEqual(self.fields(1, name), [value])
            self.assertEqual(
                self.json("list", "--as-of", "2026-02-15", "--status", "approved"), past
            )

    def test_an_entry_keeps_its_id_and_show_lists_its_earlier_wordings(self):
        for text in ("Keeps bees", "Keeps two hives"):
            self.assertEqual(self.edit(1, "--text", text)["id"], 1)
        self.edit(1, "--scope", "farm")
        self.assertEqual(self.ids("list"), [1, 2])
        self.assertEqual(self.fields(1, "wordings"), [["Keeps beez", "Keeps bees"]])
        shown = re.findall("earlier wording +(.*)", self.ok("show", 1).out)
        self.assertEqual(shown, ["Keeps beez", "Keeps bees"])
        self.assertEqual(self.ids("inject", "--scope", "farm", "beez"), [])

    def test_only_the_mended_words_were_ever_true(self):
        self.edit(1, "--text", "Keeps bees")
        self.assertEqual(self.texts("list", "--true-on", "2026-02-15"), ["Keeps bees"])

    def test_an_empty_value_clears_a_field(self):
        self.edit(1, "--scope", "farm")
        cleared = self.edit(1, "--scope", "", "--until", "", "--cues", "")
        self.assertEqual([cleared[n] for n in ("scope", "valid_until", "cues")], [None, None, []])

    def test_forgetting_the_source_reaches_every_wording(self):
        self.edit(1, "--text", "Keeps zqwasps")
        self.edit(1, "--text", "Keeps zqhornets")
        self.edit(2, "--text", "Likes zqmatcha")
        self.ok("backup")
        self.ok("forget", "--source", "chat-1")
        for word in ("beez", "qwasp", "qhornet", "qmatcha"):
            self.assertEqual(self.files_holding(word), [])

    def test_the_unmended_proposal_is_not_queued_again(self):
        self.edit(2, "--text", "Likes tea")
        self.assertEqual(self.propose("Likes tee")["duplicate"], 1)

    def test_mending_an_expired_entry_does_not_revive_it(self):
        self.ok("expire", 1)
        self.edit(1, "--text", "Keeps bees")
        self.assertEqual(self.ids("inject"), [])

    def test_new_words_are_screened(self):
        self.edit(1, "--text", "Is allergic to bees")
        self.assertEqual(self.ids("inject", "--no-sensitive"), [])

    def test_an_edit_that_changes_nothing_is_not_logged(self):
        before = self.json("log")
        self.edit(1, "--text", "Keeps beez", "--importance", 2)
        self.assertEqual(self.json("log"), before)

    def test_several_ids_change_together_or_not_at_all(self):
        self.refused("no entry 9", "edit", 1, 9, "--importance", 3)
        self.ok("edit", 1, 2, 1, "--importance", 3)
        self.assertEqual([entry["importance"] for entry in self.json("list")], [3, 3])

    def test_refusals(self):
        self.add("Rows")
        self.ok("reject", 2)
        self.refused("one id", "edit", 1, 3, "--text", "Same")
        self.refused("already says", "edit", 1, "--text", "rows.")
        self.refused("rejected", "edit", 2, "--importance", 1)
        self.refused("empty", "edit", 1, "--text", " ")
        self.refused("say what to change", "edit", 1)
        self.refused("before it starts", "edit", 1, "--from", "2100-01-01")
        self.refused("either", "edit", 1, "--share", "--no-share")

    def test_forget_takes_every_wording_and_names_what_the_entry_superseded(self):
        self.ok("approve", 2, "--text", "Likes zqtea")
        self.edit(2, "--text", "Likes green zqtea", "--quote", "zqgreen")
        middle = self.json("supersede", 2, "Likes sencha")["id"]
        last = self.json("supersede", middle, "Likes matcha")["id"]
        self.ok("forget", "--id", middle)
        self.assertIn("Entry 2 remains", self.ok("forget", "--id", last).err)
        self.assertEqual(self.json("forget", "--id", 2), {"forgotten": 1})
        self.assertEqual(self.ids("list"), [1])
        self.assertEqual(self.files_holding("zq") + self.files_holding("Likes tee"), [])


class Twins(AssistantTest):
    """Two entries with the same words, as when two projects become one."""

    def setUp(self):
        super().setUp()
        for scope in ("shop", "store"):
            self.add("Keeps bees", "--scope", scope)
        self.ok("scopes", "--merge", "store", "shop")

    def test_they_stay_apart_and_are_sent_once(self):
        self.assertEqual(self.ids("list"), [1, 2])
        self.assertEqual(self.texts("inject", "--scope", "shop"), ["Keeps bees"])
        self.assertRegex(self.ok("show", 1).out, "same words +#2")

    def test_a_command_on_one_acts_on_all(self):
        both = self.db.read_bytes()
        for argv, live in {
            ("edit", "ID", "--text", "Rows"): ["Rows"],
            ("edit", "ID", "--scope", "farm"): [],
            ("supersede", "ID", "Rows"): ["Rows"],
            ("expire", "ID"): [],
            ("forget", "--id", "ID"): [],
        }.items():
            for number in (1, 2):
                with self.subTest(argv=argv, number=number):
                    self.db.write_bytes(both)
                    self.ok(*(number if word == "ID" else word for word in argv))
                    self.assertEqual(self.texts("inject", "--scope", "shop"), live)


class InheritedFlags(AssistantTest):
    """An update of something sensitive is sensitive, though its own words don't show it."""

    NEW = "Goes to the centre in town on Fridays"

    def flag_by_quote(self, **fields):
        self.propose(
            proposal(
                "Goes to the centre in town on Tuesdays", quote="for my chemotherapy", **fields
            )
        )
        self.ok("approve", 1)

    def flag_by_model(self):
        self.add("Goes to the centre in town on Tuesdays")
        self.ok("annotate", "-", stdin='{"id": 1, "sensitive": true, "cues": "week"}')

    def flag_by_own_list(self):
        self.add("Goes to the centre in town on Tuesdays")
        (self.db.parent / "sensitive.txt").write_text("tuesdays")

    def test_every_way_to_replace_an_entry_keeps_every_kind_of_flag(self):
        update = proposal(self.NEW, replaces="Goes to the centre in town on Tuesdays")
        ways = {
            "supersede": lambda: self.ok("supersede", 1, self.NEW),
            "edit": lambda: self.ok("edit", 1, "--text", self.NEW, "--quote", self.NEW),
            "proposed": lambda: (self.propose(self.NEW), self.ok("approve", 2, "--replaces", 1)),
            "added": lambda: self.ok("approve", self.add(self.NEW), "--replaces", 1),
            "review": lambda: (self.propose(self.NEW), self.ok("review", "-i", stdin="x\n")),
            "amendment": lambda: self.load(update),
        }
        for flag in (self.flag_by_quote, self.flag_by_model, self.flag_by_own_list):
            for way, replace in ways.items():
                with self.subTest(flag=flag.__name__, way=way):
                    self.db = self.folder / flag.__name__ / f"{way}.db"
                    flag()
                    replace()
                    self.assertEqual(self.texts("inject"), [self.NEW])
                    self.assertEqual(self.texts("inject", "--no-sensitive"), [])

    def test_a_handoff_is_judged_by_its_own_words(self):
        self.flag_by_quote(category="handoff")
        self.ok("supersede", 1, self.NEW)
        self.assertEqual(self.texts("inject", "--no-sensitive"), [self.NEW])


class Sharing(AssistantTest):
    def setUp(self):
        super().setUp()
        self.add("Has a nut allergy")
        self.add("Has asthma")

    def let_through(self):
        return self.texts("inject", "--no-sensitive")

    def test_one_flagged_entry_passes_until_that_is_undone(self):
        self.ok("edit", 1, "--share")
        self.assertEqual(self.let_through(), ["Has a nut allergy"])
        self.assertIn("nut", self.call_tool("recall", "--no-sensitive")["content"][0]["text"])
        self.ok("edit", 1, "--no-share")
        self.assertEqual(self.let_through(), [])

    def test_new_words_are_not_shared(self):
        self.ok("edit", 1, 2, "--share")
        self.assertIn("--share", self.ok("edit", 1, "--text", "Has a nut allergy and HIV").err)
        self.ok("supersede", 2, "Has severe asthma")
        self.assertEqual(self.let_through(), [])

    def test_an_edit_that_leaves_the_words_leaves_them_shared(self):
        self.ok("edit", 1, "--share")
        self.ok("edit", 1, "--category", "diet")
        self.assertEqual(self.let_through(), ["Has a nut allergy"])

    def test_a_secret_is_never_shared(self):
        for secret in ("The password is hunter2", "Takes hsk-4f9a_Tq7Lm2Xv8-Kd31Rw", "密码是 123"):
            self.refused("secret", "edit", self.add(secret), "--share")
        self.refused("secret", "edit", 1, "--text", "Mein Passwort ist Sonne123", "--share")

    def test_the_printed_command_shares_an_entry_unless_it_holds_a_secret(self):
        added = self.ok("add", "Never mention my asthma", "--kind", "correction")
        command = re.search(r"`memstore (.*--share)`", added.err)[1]
        self.ok(*shlex.split(command))
        self.assertIn("Never mention my asthma", self.ok("inject", "--no-sensitive").out)
        for text in ("Never say that my password is swordfish", "Never log the password hunter2"):
            self.refused("never shared", "edit", self.add(text, "--kind", "correction"), "--share")

    def test_a_secret_that_an_edit_brings_in_ends_the_sharing(self):
        self.ok("edit", 1, "--share")
        self.run_command("edit", 1, "--quote", "my password is hunter2x9")
        self.assertEqual([entry for entry in self.json("list", "hunter2x9") if entry["shared"]], [])

    def test_sharing_a_harmless_entry_does_not_outlast_a_later_flag(self):
        self.ok("edit", self.add("Works on Heron"), "--share")
        (self.db.parent / "sensitive.txt").write_text("heron")
        self.assertEqual(self.let_through(), [])


class ListFilters(AssistantTest):
    def test_before_kind_and_sensitive(self):
        self.propose(
            proposal("Has asthma", said_at="2025-01-01"),
            proposal("No emoji", kind="correction", said_at="2025-06-01"),
            "Works on Heron",
        )
        (self.db.parent / "sensitive.txt").write_text("heron")
        self.assertEqual(self.ids("list", "--before", "2025-06-01"), [1])
        self.assertEqual(self.ids("list", "--kind", "correction"), [2])
        self.assertEqual(self.ids("list", "--sensitive"), [1, 3])
        self.assertEqual(self.ids("list", "--sensitive", "--since", "2025-02-01"), [3])
