"""edit with no id: the live entries as one Markdown page in the operator's editor."""

import codecs
import json
import os
import random
import re
import signal

from tests.support.editor import EditorTest, TerminalTest
from tests.support.store import needs_modes, needs_posix, proposal, sql

SEEDS = int(os.environ.get("MEMSTORE_TEST_SEEDS", "2"))
PAGE = """
# Corrections everywhere

- [#2] No emoji

# Facts everywhere

- [#1] Keeps bees
- [#4] Likes crème brûlée

# Corrections in shop

- [#3] Before a release:
  - run the tests

      make  check

# Facts in shop

"""
RULE = "Before a release:\n- run the tests\n\n    make  check"
REWORD = "save(page.replace('Keeps bees', 'Keeps zqwasps'))\n"


class PageTest(EditorTest):
    def setUp(self):
        super().setUp()
        self.load(proposal("Keeps bees", quote="my bees", source_id="chat", importance=3))
        self.add("No emoji", "--kind", "correction")
        self.add(RULE, "--kind", "correction", "--scope", "shop")
        self.add("Likes crème brûlée")
        self.before = self.live()

    def live(self):
        entries = self.json("list", "--status", "approved")
        return {
            e["id"]: (e["text"], e["kind"], e["scope"]) for e in entries if not e["valid_until"]
        }

    def edit(self, code, *flags, stdin=b""):
        self.use_editor(code)
        return self.run_command("-q", "edit", *flags, stdin=stdin)

    def page(self, *flags):
        self.assertEqual(self.edit("", *flags), (0, "", ""))
        return self.opened()[0].partition("-->\n")[2]

    def saved(self, page, *flags):
        """The entries that differ once the editor has saved this, with None for one that ended."""
        result = self.edit(f"save({page!r})", "--yes", *flags)
        self.assertEqual(result.status, 0, result)
        live = self.live()
        return {n: live.get(n) for n in {*live, *self.before} if live.get(n) != self.before.get(n)}

    def assert_refused(self, cause, code, *flags, stdin=b""):
        """Returns what was printed of the operator's typing."""
        result = self.edit(code, *flags, stdin=stdin)
        self.assertEqual((result.status, self.live()), (2, self.before), result)
        self.assertRegex(result.err, rf"(?m)^error: (?!unexpected).*(?:{cause})")
        self.assertEqual(self.pages_left(), [])
        return result.out

    def pages_left(self):
        return [path for path in self.db.parent.rglob("*") if path != self.db]


class Showing(PageTest):
    def test_it_has_each_live_entry_under_its_scope_and_kind(self):
        self.propose("Waits", "Unwanted")
        self.ok("reject", 6)
        self.ok("expire", self.add("Over"))
        self.add("To come", "--from", "2099-01-01")
        self.assertEqual(self.page(), PAGE)

    def test_flags_narrow_it_and_what_is_not_shown_stays(self):
        self.work_in(self.repository("shop"))
        self.ok("inject", "--here")
        for flags, ids in {
            "--here": ["3"],
            "--scope shop": ["3"],
            "--kind fact": ["1", "4"],
            "--scope shop --kind fact": [],
        }.items():
            self.assertEqual(re.findall(r"\[#(\d)\]", self.page(*flags.split())), ids, flags)
        self.assertEqual(self.saved("# Facts in shop\n", "--here"), {3: None})

    def test_a_new_project_has_headings_to_write_under(self):
        self.work_in(self.repository("mill"))
        self.assertEqual(self.page("--here"), "\n# Corrections in mill\n\n\n# Facts in mill\n\n")
        self.edit("save(page + '- Grinds rye')", "--here", "--yes")
        self.work_in(self.repository("elsewhere/mill"))
        self.assertNotIn("Grinds rye", self.texts("inject", "--here"))
        self.work_in(self.folder / "mill")
        self.assertIn("Grinds rye", self.texts("inject", "--here"))

    def test_twins_are_one_item(self):
        self.add("Rows", "--scope", "shop")
        self.add("Rows", "--scope", "store")
        self.ok("scopes", "--merge", "store", "shop")
        self.before, page = self.live(), self.page()
        self.assertEqual(page.count("Rows"), 1)
        changes = self.saved(page.replace("Rows", "Sculls"))
        self.assertEqual(changes, dict.fromkeys((5, 6), ("Sculls", "fact", "shop")))

    def test_visual_comes_before_editor(self):
        self.use_editor(REWORD, "VISUAL")
        self.assertEqual(self.edit("sys.exit(1)", "--yes").status, 0)
        self.assertEqual(self.fields(1, "text"), ["Keeps zqwasps"])

    def test_refusals(self):
        self.refused(r"\$VISUAL or \$EDITOR", "edit")
        self.use_editor()
        self.refused("give the ids", "edit", "--importance", 3)
        self.refused("give the ids", "edit", "--text", "Rows")
        self.assertEqual(self.opened(), [])


class Changing(PageTest):
    def test_changing_an_item_edits_it_and_keeps_its_evidence(self):
        page = PAGE.replace("Keeps bees", "Keeps wasps").replace("make  check", "make  all")
        rule = RULE.replace("check", "all")
        self.assertEqual(
            self.saved(page), {1: ("Keeps wasps", "fact", None), 3: (rule, "correction", "shop")}
        )
        self.assertEqual(
            self.fields(1, "quote", "source_id", "importance", "wordings"),
            ["my bees", "chat", 3, ["Keeps bees"]],
        )
        self.ok("check")

    def test_moving_it_changes_its_scope_or_kind(self):
        page = PAGE.replace("- [#2] No emoji\n", "").replace("- [#1] Keeps bees\n", "")
        page += "- [#2] No emoji\n## corrections in The Farm\n- [#1] Keeps bees\n"
        self.assertEqual(
            self.saved(page),
            {1: ("Keeps bees", "correction", "The Farm"), 2: ("No emoji", "fact", "shop")},
        )

    def test_deleting_it_expires_it(self):
        self.assertEqual(self.saved(PAGE.replace("- [#1] Keeps bees\n", "")), {1: None})
        self.assertEqual(self.texts("list", "bees"), ["Keeps bees"])

    def test_a_new_item_is_added_as_the_operator_s_own(self):
        changes = self.saved(PAGE + "- Sells honey\n  in jars\n-\n* Has asthma")
        self.assertEqual(
            changes,
            {5: ("Sells honey\nin jars", "fact", "shop"), 6: ("Has asthma", "fact", "shop")},
        )
        self.assertEqual(self.fields(5, "origin", "sensitive"), ["stated", 0])
        self.assertEqual(self.fields(6, "sensitive"), [1])

    def test_an_item_that_lost_its_id_or_its_place_in_the_order_is_unchanged(self):
        bees = "- [#1] Keeps bees\n"
        reordered = PAGE.replace(bees, "").replace("brûlée\n", "brûlée\n" + bees)
        for page in (re.sub(r"\[#\d\] ", "", PAGE), reordered):
            self.assertEqual(self.saved(page), {})

    def test_an_entry_can_take_the_words_of_one_that_is_deleted(self):
        page = PAGE.replace("- [#4] Likes crème brûlée\n", "")
        changes = self.saved(page.replace("Keeps bees", "Likes crème brûlée"))
        self.assertEqual(changes, {1: self.before[4], 4: None})

    def test_the_changes_are_shown_and_need_a_yes(self):
        code = "save(page.replace('bees', 'wasps').replace('- [#2] No emoji', '- Be brief'))"
        for answer in ("", "n\n", "\n"):
            typing = self.assert_refused("nothing was saved", code, stdin=answer)
            self.assertIn("- Be brief\n- [#1] Keeps wasps\n", typing)
        result = self.edit(code, stdin="y\n")
        self.assertEqual(
            result.err.splitlines(),
            [
                "- #2 (correction) No emoji",
                "- #1 (fact) Keeps bees",
                "+ #1 (fact) Keeps wasps",
                "+ (correction) Be brief",
            ],
        )
        self.assertEqual(self.texts("inject", "wasps"), ["Be brief", "Keeps wasps"])

    def test_as_windows_editors_and_formatters_save_it(self):
        page = self.page() + "- Sells 蜂蜜\n  in jars\n"
        page = "<!-- a note\n- to myself -->" + page.replace("Keeps bees", "Keeps wasps")
        windows, blank = page.replace("\n", "\r\n"), self.db.read_bytes()
        expected = {1: ("Keeps wasps", "fact", None), 5: ("Sells 蜂蜜\nin jars", "fact", "shop")}
        for name, data in {
            "plain": page,
            "CRLF": windows,
            "CR": page.replace("\n", "\r"),
            "BOM": codecs.BOM_UTF8 + windows.encode(),
            "UTF-16": windows.encode("utf-16"),
            "UTF-16 BE": codecs.BOM_UTF16_BE + windows.encode("utf-16-be"),
            "no last newline": windows.rstrip(),
            "spaces at the ends of lines": page.replace("\n", " \t\n"),
            "a tab for the indent": page.replace("\n  ", "\n\t"),
            "stars and escaped brackets": re.sub(r"(?m)^- \[(#\d)\]", r"* \\[\1\\]", page),
        }.items():
            with self.subTest(name):
                self.db.write_bytes(blank)
                self.assertEqual(self.saved(data), expected)


class Unchanged(EditorTest):
    PIECES = (
        *("- ", "* ", "+", "-", "# ", "# Facts everywhere", "## Corrections in x", "[#1]", "[#"),
        *("<!--", "-->", "```", "\\", "\\[#2\\]", "1. ", "> ", "---", "in", "everywhere", ","),
        *("\n", "\n", "\n\n", "\n  ", "\n\t", "\r", "\r\n", "\x0b", "\x0c", "\x85", "\u2028"),
        *(" ", "  ", "\t", "\xa0", "\u3000", "\u200d", "\ufe0f", "\ufeff", "\x1b[1m", "\x1a", "\0"),
        *("é", "e\u0301", "\u0301", "茶", "🐝", "א", "word", "Word.", "asthma", "x" * 90),
    )

    def awkward(self, generator, most):
        return "".join(generator.choices(self.PIECES, k=generator.randint(1, most)))

    def fill(self, generator):
        scopes = [None, None, *(self.awkward(generator, 4) for _ in range(8))]
        items = [
            proposal(
                self.awkward(generator, 12),
                scope=generator.choice(scopes),
                kind=generator.choice(("fact", "correction")),
            )
            for _ in range(100)
        ]
        self.run_command("propose", "-", stdin=json.dumps(items))
        self.ok("approve", *self.ids("list"))

    def assert_unchanged(self, code):
        before = self.db.read_bytes()
        self.use_editor(code)
        self.assertEqual(self.run_command("-q", "edit", "--yes"), (0, "", ""))
        self.assertEqual(self.db.read_bytes(), before)

    def test_an_unchanged_page_changes_nothing_and_one_change_is_the_only_one(self):
        for seed in range(SEEDS * 2):
            with self.subTest(seed=seed):
                generator, self.db = random.Random(seed), self.folder / f"{seed}.db"
                self.fill(generator)
                self.assert_unchanged("")
                self.assert_unchanged(r"save(page.replace('\n', '\r\n').encode('utf-16'))")
                entries = self.json("list")
                shown = re.findall(r"(?m)^- \[#(\d+)\]", self.opened()[0])
                self.assertCountEqual(map(int, shown), [entry["id"] for entry in entries])
                # An edit may clean away a joiner, so the entry that is changed has none.
                plain = [e for e in entries if re.fullmatch(r"\w[^\u200d\ufe0f]*", e["text"])]
                chosen = generator.choice(plain)
                start = f"\n- [#{chosen['id']}] "
                self.use_editor(f"save(page.replace({start!r}, {start + 'New '!r}))")
                self.ok("edit", "--yes")
                chosen["text"] = "New " + chosen["text"]
                self.assertEqual(self.json("list"), entries)

    def test_nor_does_one_with_what_only_an_early_release_could_store(self):
        texts = ["x" * 9_000, "two  spaces\r\n- and\x1b[1m more ", "\x07", "a \u200d\u3000"]
        for text in texts:
            sql(self.db, "UPDATE entries SET text = ? WHERE id = ?", text, self.add(f"{len(text)}"))
        self.add("Rows", "--scope", "a")
        sql(self.db, "UPDATE entries SET scope = 'cafe\u0301' WHERE scope NOTNULL")
        self.assert_unchanged("")


# What is added to the page, and the message for it.
MISTAKES = {
    "Just a line": "'Just a line' is neither a heading",
    "# Rules": "'# Rules' is neither a heading",
    "- [#1] Keeps hens": "#1 is there twice",
    "- [#99] Keeps hens": "#99 .* a new item has no id",
    "- " + "x" * 4_001: "4,001 characters",
    "# Facts everywhere\n- likes crème brûlée.": "entry 4 already says that",
}


class Failing(PageTest):
    def test_an_editor_that_fails_changes_nothing(self):
        typing = self.assert_refused("status 3", REWORD + "sys.exit(3)", "--yes")
        self.assertEqual(typing, "- [#1] Keeps zqwasps\n")
        os.environ["EDITOR"] = "no-such-editor 2>" + os.devnull
        self.refused("the editor ended with status", "edit", "--yes")

    def test_an_emptied_page_changes_nothing(self):
        for page in ("", " \r\n", codecs.BOM_UTF8, codecs.BOM_UTF16, "<!-- only this -->\n"):
            self.assertEqual(self.saved(page), {})

    def test_after_a_mistake_nothing_is_saved_and_the_typing_is_printed(self):
        for typed, cause in MISTAKES.items():
            with self.subTest(cause):
                code = f"page += {typed!r}\n{REWORD}"
                typing = self.assert_refused(cause, code, "--yes").splitlines()
                self.assertEqual(typing, ["- [#1] Keeps zqwasps", typed.splitlines()[-1]])
                self.assertEqual(len(self.opened()), 1)

    def test_other_mistakes(self):
        self.assert_refused("#1 has no text", "save(page.replace('Keeps bees', ''))", "--yes")
        self.assert_refused("nor an item under one", "save('- Rows\\n' + page)", "--yes")
        self.assert_refused("line 11 is not UTF-8", "save(page.encode('cp1252'))", "--yes")

    def test_an_entry_that_changed_meanwhile_stops_every_change(self):
        blank = self.db.read_bytes()
        for argv in (("edit", 1, "--text", "Keeps hens"), ("expire", 1), ("supersede", 1, "Rows")):
            for new in ("- [#1] Keeps zqwasps", ""):
                with self.subTest(argv=argv, new=new):
                    self.db.write_bytes(blank)
                    typed = f"page.replace('- [#1] Keeps bees', {new!r}) + '- Sells zqhoney'"
                    result = self.edit(f"memstore(*{argv})\nsave({typed})", "--yes")
                    self.assertRegex(result.err, "error: entry 1 changed meanwhile")
                    self.assertEqual(result[:2], (2, f"{new}\n- Sells zqhoney\n".lstrip()))
                    self.assertEqual(self.files_holding("zq"), [])

    def test_other_changes_meanwhile_are_not_undone(self):
        meanwhile = "memstore('expire', 2); memstore('add', 'Rows'); memstore('forget', '--id', 4)"
        self.assertEqual(self.edit(f"{meanwhile}\n{REWORD}", "--yes").status, 0)
        self.assertEqual(self.texts("inject"), ["Keeps zqwasps", "Rows"])


LEAVE_COPIES = """
os.mkdir(path + ".history")
for name in (path + "~", os.path.join(path + ".history", "1")):
    with open(name, "wb") as copy:
        copy.write(page.encode())
"""


class Privacy(PageTest):
    @needs_modes
    def test_only_the_operator_can_read_it(self):
        self.addCleanup(os.umask, os.umask(0))
        modes = "[os.stat(name).st_mode & 0o777 for name in (path, os.path.dirname(path))]"
        self.assertEqual(self.edit(f"assert {modes} == [0o600, 0o700]").status, 0)

    def test_the_editor_s_own_copies_go_with_it(self):
        self.assertEqual(self.edit(LEAVE_COPIES + REWORD, "--yes").status, 0)
        self.assertEqual(self.pages_left(), [])

    def test_a_forget_takes_the_open_page_and_its_copies(self):
        forget = f"""{LEAVE_COPIES}
memstore("forget", "--id", 1)
assert not any(names for _, _, names in os.walk(os.path.dirname(path)))
"""
        del self.before[1]
        self.assert_refused("page was removed", forget, "--yes")
        self.assertEqual(self.files_holding("Keeps bees"), [])

    def test_an_editor_that_saves_after_a_forget_brings_nothing_back(self):
        del self.before[1]
        code = f"memstore('forget', '--id', 1)\npage += '- Sells honey'\n{REWORD}"
        self.assertEqual(self.assert_refused("changed meanwhile", code, "--yes"), "- Sells honey\n")
        self.assertEqual(self.files_holding("Keeps"), [])

    def open_and_wait(self):
        self.use_editor(REWORD + "print('open', flush=True)\nsys.stdin.read()")
        process = self.spawn("-q", "edit", "--yes")
        self.assertEqual(process.stdout.readline().strip(), b"open")
        return process

    @needs_posix
    def test_a_terminated_run_leaves_no_page_and_prints_the_typing(self):
        for kind in (signal.SIGTERM, signal.SIGHUP):
            process = self.open_and_wait()
            process.send_signal(kind)
            self.assertEqual(process.wait(30), 128 + kind)
            self.assertEqual(process.communicate()[0], b"- [#1] Keeps zqwasps\n")
            self.assertEqual((self.pages_left(), self.live()), ([], self.before))

    def test_the_page_of_a_killed_run_goes_with_the_next_forget(self):
        process = self.open_and_wait()
        process.kill()
        process.communicate()
        self.assertEqual(
            (self.files_holding("zqwasps"), self.live()), (["memstore.md"], self.before)
        )
        self.ok("forget", "--id", 2)
        self.assertEqual(self.files_holding("No emoji"), [])


@needs_posix
class AtATerminal(PageTest, TerminalTest):
    def test_one_key_confirms(self):
        self.use_editor(REWORD)
        self.assertIn("+ #1 (fact) Keeps zqwasps", self.start(["edit"], "Save 1 change"))
        self.press("n", "error: ")
        self.assert_ends(2)
        self.start(["edit"], "Save 1 change")
        self.press("y", "\r")
        self.assert_ends(0)
        self.assertEqual(self.fields(1, "text"), ["Keeps zqwasps"])

    def test_a_mistake_reopens_the_editor_with_the_cause_and_the_typing(self):
        self.use_editor("""save([
    page.replace("bees", "wasps") + "Sells honey -->",
    page.replace("\\nSells honey -->", "\\n- [#9] Sells honey"),
    page.replace("[#9]", ""),
][visit])""")
        self.start(["edit"], "Save 2 changes")
        self.press("y", "\r")
        self.assert_ends(0)
        _, second, third = self.opened()
        self.assertRegex(second, r"\A<!-- Not saved: 'Sells honey.* is neither")
        self.assertRegex(third, r"\A<!-- Not saved: #9 .*\n<!-- Change")
        self.assertEqual(
            self.texts("inject", "--scope", "shop")[2:4], ["Keeps wasps", "Sells honey"]
        )

    def test_leaving_the_mistake_gives_up(self):
        self.use_editor("visit or save(page + 'Sells honey')")
        self.assertIn("\nSells honey\r\n", self.start(["edit"], "error: "))
        self.assert_ends(2)
        self.assertEqual((len(self.opened()), self.live()), (2, self.before))

    def test_a_page_with_a_forgotten_entry_is_not_written_again(self):
        self.use_editor("memstore('forget', '--id', 1)\nsave(page + 'Sells honey')")
        screen = self.start(["edit"], "error: ")
        self.assert_ends(2)
        self.assertIn("Sells honey\r\n", screen)
        self.assertEqual(len(self.opened()), 1)

    def test_ctrl_c_belongs_to_the_editor(self):
        self.use_editor(f"""import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
time.sleep(0.1)
os.killpg(os.getsid(0), signal.SIGINT)
time.sleep(0.4)
{REWORD}""")
        self.assertNotIn("error", self.start(["edit"], "zqwasps", start_new_session=True))
        self.press("y", "\r")
        self.assert_ends(0)

    def test_one_entry_of_several_lines_opens_in_the_editor_too(self):
        self.use_editor("save(page + 'x' * 4_000)")
        self.assertIn("x" * 4_000, self.start(["edit", 3], "error: "))
        self.assert_ends(2)
        self.use_editor("save(page.replace('check', 'all'))")
        self.start(["edit", 3], "")
        self.assert_ends(0)
        self.assertEqual(self.opened(), [RULE + "\n"])
        self.assertEqual(self.fields(3, "text"), [RULE.replace("check", "all")])
