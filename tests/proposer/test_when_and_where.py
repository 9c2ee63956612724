"""Statements that end, and statements that hold in one project."""

from tests.proposer import exports
from tests.proposer.exports import claude_code_record, json_lines
from tests.proposer.server import ServerTestCase, memory, reply
from tests.proposer.support import FolderTestCase, run

OF_THE_PROJECT = ("We use pnpm.", "Never push to main.", "I use Podman in this repo.")
OF_THE_PERSON = ("I'm vegan.", "Stop using emoji.", "We have two kids.", "I prefer tabs.")


class RelativeDateTests(ServerTestCase):
    def test_it_carries_its_day_and_ends_if_it_lies_ahead(self):
        for words, end in (
            ("my flight is tomorrow", "2026-03-03"),
            ("my exam is next week", "2026-03-15"),
            ("my lease ends in two weeks", "2026-03-22"),
            ("my flight was yesterday", ""),
            ("I adopted a cat today", ""),
            ("I am vegan from tomorrow", ""),
        ):
            with self.subTest(words):
                (item,) = self.read(exports.claude_code(f"Remember that {words}.")).items
                self.assertTrue(item["text"].endswith(" (said on 2026-03-01)"))
                self.assertEqual(item.get("valid_until", "")[:10], end)

    def test_a_models_statement_ends_only_if_it_names_the_time(self):
        turn = "I'm vegan and I fly to Riga tomorrow"
        claims = (memory(f"Operator {x}", turn) for x in ("is vegan", "flies to Riga tomorrow"))
        result = self.ask(turn, answer=reply(*claims))
        self.assertEqual(["valid_until" in item for item in result.items], [False, True])

    def test_an_event_is_asked_for_only_on_request_has_a_date_and_never_ends(self):
        def found(statement, *options):
            answer = reply(memory(statement, "I had my bike serviced", category="journal"))
            self.server.answer = lambda request: answer
            log = exports.claude_code("I had my bike serviced today, I paid 40 euros.")
            (item,) = run("-", "--url", self.server.url, *options, stdin=log).items
            is_asked = "happened" in self.server.chats[-1].body["messages"][0]["content"]
            return item["text"], item["category"], "valid_until" in item, is_asked

        for text, ending in (
            ("Operator had their bike serviced today", " (said on 2026-03-01)"),
            ("Operator had their bike serviced", " (said on 2026-03-01)"),
            ("Operator had their bike serviced on 1 March 2026", ""),
        ):
            self.assertEqual(found(text, "--events"), (text + ending, "journal", False, True))
        self.assertFalse(found(text)[-1])


class ProjectTests(FolderTestCase):
    def scopes(self, folder, *turns, options=()):
        log = json_lines(*(claude_code_record(turn, cwd=str(folder)) for turn in turns))
        return [item.get("scope") for item in self.read(log, *options).items]

    def test_only_what_is_about_the_project_is_scoped_unless_that_is_turned_off(self):
        turns = (*OF_THE_PROJECT, *OF_THE_PERSON)
        self.assertEqual(self.scopes("/gone/shop", *turns), ["shop"] * 3 + [None] * 4)
        self.assertEqual(self.scopes("/gone/shop", *turns, options=["--no-projects"]), [None] * 7)

    def test_the_name_is_that_of_the_main_repository(self):
        for path, content in {
            "shop/.git/HEAD": "",
            "shop/.git/worktrees/fix/commondir": "../..\n",
            "fix/.git": "gitdir: ../shop/.git/worktrees/fix\n",
            "shop/lib/.git": "gitdir: ../.git/modules/lib\n",
            "bare.git/worktrees/one/commondir": "../..\n",
            "one/.git": f"gitdir: {self.folder}/bare.git/worktrees/one\n",
        }.items():
            self.write(path, content)
        names = {"shop/src/gone": "shop", "fix/src": "shop", "shop/lib": "lib", "one": "bare"}
        for folder, name in names.items():
            self.assertEqual(self.scopes(self.folder / folder, "We use pnpm."), [name])
        self.assertEqual(self.scopes("C:\\code\\mill\\", "We use pnpm."), ["mill"])

    def test_one_statement_is_proposed_for_each_project_whatever_the_agent(self):
        turn = "We use pnpm."
        self.write("copilot.jsonl", exports.copilot(turn, folder="/gone/mill"))
        self.write("gemini/chats/session.jsonl", json_lines(*exports.gemini_records(turn)))
        self.write("gemini/.project_root", "/gone/oven")
        meta = exports.codex_record("session_meta", id="c1", cwd="/gone/shop")
        self.write("codex.jsonl", json_lines(meta) + exports.codex(turn))
        items = run("--no-model", "--projects", self.folder).items
        self.assertEqual(sorted(item["scope"] for item in items), ["mill", "oven", "shop"])

    def test_a_removed_worktree_is_its_repositorys_where_the_path_shows_it(self):
        for folder in (
            "/gone/app/.worktrees/2",
            "/gone/app/.claude/worktrees/fix/src",
            "/gone/app-worktrees/2",
            "/gone/.codex/worktrees/a1b2/app",
            "C:\\gone\\app\\.worktrees\\2",
        ):
            self.assertEqual(self.scopes(folder, "We use pnpm."), ["app"], folder)

    def test_two_repositories_of_one_name_are_told_apart_by_their_folders(self):
        tops = [str(self.write(f"{name}/api/.git/HEAD", "").parents[1]) for name in "ab"]
        records = (claude_code_record("We use pnpm.", cwd=f"{x}/src", sessionId=x) for x in tops)
        found = [(i["scope"], i["folder"]) for i in self.read(json_lines(*records)).items]
        self.assertEqual(found, [("api", top) for top in tops])

    def test_neither_dotfiles_at_home_nor_an_empty_git_folder_make_a_project(self):
        self.write("home/.git/HEAD", "")
        (self.folder / "code/.git").mkdir(parents=True)
        for folder, scope in (("home", None), ("home/shop", "shop"), ("code/mill", "mill")):
            self.assertEqual(self.scopes(self.folder / folder, "We use pnpm."), [scope])

    def test_a_folder_that_is_gone_is_not_written_and_draws_a_warning(self):
        def found(folder):
            log = json_lines(claude_code_record("We use pnpm.", cwd=str(self.folder / folder)))
            result = self.read(log, "-q")
            return "folder" in result.items[0], "is not here" in result.stderr

        self.write("shop/.git/HEAD", "")
        self.assertEqual(found("mill"), (False, True))
        self.assertEqual(found("shop/removed"), (True, False))

    def test_the_older_chat_comes_first_whatever_its_file_is_called(self):
        for name, day, spelling in (("a", 22, "American"), ("b", 20, "British")):
            fields = {"sessionId": name, "timestamp": f"2026-12-{day}T10:00:00Z"}
            self.write(name, json_lines(claude_code_record(f"Always use {spelling}.", **fields)))
        quotes = [item["quote"] for item in run("--no-model", self.folder).items]
        self.assertEqual(quotes, ["Always use British.", "Always use American."])

    def test_names_keep_their_spacing_and_are_written_in_nfc(self):
        chat = exports.labelled("I love jazz.")
        (item,) = self.read(chat, "--scope", "Cafe\u0301  bar", name="the\u0301.txt").items
        self.assertEqual((item["scope"], item["source_id"][:7]), ("Café  bar", "thé.txt"))
