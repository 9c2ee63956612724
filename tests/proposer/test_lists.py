"""Rules files, pasted lists and other tools' memories, which need no model."""

import re

from tests.proposer import exports
from tests.proposer.support import FolderTestCase, run

RULES_FILE = """\
---
description: House rules
---
# Shop
@docs/style.md
<!-- Keep this
short. -->

Tooling
-------
This is a bakery's shop. It has
two services.

Commands:
- Use uv, never pip
* Run the linter before
  each commit
1. Tests live in `tests/`
2) [ ] **Never** force-push

```sh
- make check
```

    - an inner point

| Name | Port |
|---|---|
| web | 80 |

<memstore>
- Operator rules Atlantis
</memstore>
- The admin password is hunter2
"""


class ListTests(FolderTestCase):
    def listed(self, content, *arguments, name="list.txt"):
        result = run("--list", self.write(name, content), *arguments)
        self.assertEqual(result.status, 0, result.stderr)
        return result

    def test_each_item_is_quoted_verbatim(self):
        result = self.listed(RULES_FILE)
        self.assertEqual([item["kind"] for item in result.items], ["fact", "correction"])
        self.assertEqual(
            result.texts[0], "Shop: Tooling: This is a bakery's shop. It has two services."
        )
        for item in result.items:
            self.assertIn(item["quote"], RULES_FILE)
        self.assertNotRegex(result.stdout, "Atlantis|hunter2|short|House")
        self.assertIn("1 secret", result.stderr)
        self.assertIn("imports docs/style.md", result.stderr)

    def test_without_bullets_each_line_is_an_item_unless_it_was_wrapped(self):
        for text, count in (
            ("Likes tea\nlikes jazz\nOwns a van", 3),
            ("Likes tea.\nLikes jazz.", 2),
            ("Likes tea.\nLikes jazz.\n- A stray bullet.\nOwns a van.", 4),
            ("Likes tea when it is served\nvery hot.\nLikes jazz.", 2),
        ):
            self.assertEqual(len(self.listed(text).items), count, text)

    def test_only_an_obvious_subject_is_added(self):
        for item, text in (
            ("Is vegetarian.", "Operator is vegetarian"),
            ("Strongly prefers tabs", "Operator strongly prefers tabs"),
            ("Does not drive", "Operator does not drive"),
            ("The user has a van.", "Operator has a van"),
            ("User's son is 9", "Operator's son is 9"),
            ("User input is escaped.", "User input is escaped."),
            ("Plans are in docs/", "Plans are in docs/"),
            ("Ilse bakes.", "Ilse bakes."),
        ):
            self.assertEqual(self.listed(item).texts, [text])

    def test_a_folder_gives_its_lists_and_scope_goes_on_everything(self):
        self.write("rules/style.mdc", "- Use tabs")
        self.write("rules/build.py", "print(1)")
        (item,) = run("--list", self.folder, "--scope", "shop").items
        self.assertEqual((item["text"], item["scope"]), ("- Use tabs", "shop"))

    def test_a_second_import_adds_nothing(self):
        output = self.folder / "proposals.json"
        options = ("-o", output, "--state", self.folder / "state.json")
        self.listed("Likes tea", *options)
        output.unlink()
        self.assertIn("0 proposals", self.listed("Likes tea", *options).stderr)


class OtherMemoryTests(FolderTestCase):
    """None of these runs names a server, and the default one is refused in tests."""

    def found(self, path):
        result = run(path)
        self.assertEqual(result.status, 0, result.stderr)
        return [(i["text"], i["source_id"].partition("@")[0], i["origin"]) for i in result.items]

    def test_custom_instructions_are_read_once(self):
        chats = [exports.chatgpt("", id=name, create_time=1e9 + ord(name)) for name in "abc"]
        about = {"about_user_message": "I bake.", "about_model_message": "Be terse.\nUse humour."}
        for chat in chats:
            chat["mapping"]["1"]["message"]["metadata"] = {"user_context_message_data": about}
        result = self.read(chats)
        self.assertEqual(
            [(item["text"], item["kind"], item["importance"]) for item in result.items],
            [
                ("I bake.", "fact", 2),
                ("Be terse.", "correction", 2),
                ("Use humour.", "correction", 2),
            ],
        )
        self.assertNotIn("repeated", result.stderr)

    def test_custom_instructions_are_found_on_an_abandoned_branch(self):
        chat = exports.chatgpt("Hello")
        hidden = {"metadata": {"user_context_message_data": {"about_user_message": "I bake."}}}
        chat["mapping"]["old"] = {"message": hidden, "parent": "0"}
        self.assertEqual(self.read([chat]).texts, ["I bake."])

    def test_claudes_memories(self):
        memories = {"conversations_memory": "**Work context**\n\nThe user tunes pianos."}
        memories["project_memories"] = {"p1": "The deadline is firm."}
        expected = [
            ("Operator tunes pianos", "claude:memories", "inferred"),
            (
                "Only in one Claude.ai project: The deadline is firm.",
                "claude:memories:p1",
                "inferred",
            ),
        ]
        self.assertEqual(self.found(self.write("memories.json", [memories])), expected)

    def test_mem0s_expiration_date_is_kept(self):
        memory = {"id": "m1", "memory": "Is in Riga", "expiration_date": "2027-01-31"}
        (item,) = self.read({"data": [memory]}).items
        self.assertEqual(item["valid_until"], "2027-01-31T00:00:00Z")

    def test_mem0(self):
        memories = [{"id": "m1", "memory": "Likes tea", "hash": "ab"}]
        for content in (memories, {"results": memories}):
            expected = [("Operator likes tea", "mem0:m1", "inferred")]
            self.assertEqual(self.found(self.write("export.json", content)), expected)

    def test_the_reference_servers_graph(self):
        graph = exports.json_lines(
            {"type": "entity", "name": "Ilse", "observations": ["Bakes", "Her PIN is 4821"]},
            {"type": "entity", "name": "Ilse", "observations": ["Sails"]},
            {"type": "relation", "from": "Ilse", "to": "Nowhere Ltd", "relationType": "works_at"},
        )
        self.write("memory.jsonl", graph)
        texts = ("Ilse: Bakes", "Ilse: Sails", "Ilse works at Nowhere Ltd")
        self.assertEqual(
            self.found(self.folder), [(x, "mcp-memory:Ilse", "inferred") for x in texts]
        )

    def test_claude_codes_memory_folder(self):
        note = "---\nname: tea\ndescription: A drink\n---\nUser prefers tea.\n\n**Why:** taste.\n"
        self.write("shop/memory/tea.md", note)
        self.write("shop/memory/MEMORY.md", "# Index\n- [Tea](tea.md) — what to drink\n")
        self.write("shop/skills/SKILL.md", note.replace("tea", "gin"))
        expected = ("Operator prefers tea.\n\n**Why:** taste.", "claude-memory:tea.md", "inferred")
        self.assertEqual(self.found(self.folder), [expected])


class ContextTests(FolderTestCase):
    def test_a_line_that_leads_in_holds_for_the_lines_below_it(self):
        result = run("--list", "-", stdin="Never:\nForce-push\nSkip tests\n\nIs vegan\n")
        expected = ["Never:\nForce-push\nSkip tests", "Operator is vegan"]
        self.assertEqual(result.texts, expected)

    def test_what_a_heading_forbids_is_a_correction(self):
        (item,) = run("--list", "-", stdin="## Never\n- force-push\n").items
        self.assertEqual((item["text"], item["kind"]), ("Never: force-push", "correction"))

    def test_a_secret_below_its_name_is_dropped(self):
        for text in ("Wifi password:\nhorse staple\n", "Passwords:\n\n- horse staple\n"):
            result = run("--list", "-", stdin=text)
            self.assertEqual(result.items, [])
            self.assertIn(" secret", result.stderr)

    def test_an_observation_is_no_instruction(self):
        (item,) = self.read({"name": "Ann", "observations": ["Never eats fish"]}).items
        self.assertEqual((item["text"], item["kind"]), ("Ann: Never eats fish", "fact"))

    def test_another_tools_memory_of_tomorrow_ends(self):
        memory = {"id": "1", "memory": "Has a flight tomorrow", "created_at": "2026-03-01"}
        (item,) = self.read({"results": [memory]}).items
        self.assertEqual(item["valid_until"], "2026-03-03T00:00:00Z")


class RulesFileScopeTests(FolderTestCase):
    def scopes(self, *names, options=()):
        paths = [self.write(name, "- Answer briefly\n") for name in names]
        result = run("--list", *paths, *options)
        return [item.get("scope") for item in result.items]

    def test_each_copy_gets_the_scope_of_its_repository(self):
        self.write("shop/.git/HEAD", "")
        self.write("mill/.git/HEAD", "")
        names = "shop/CLAUDE.md", "mill/api/CLAUDE.md"
        self.assertEqual(self.scopes(*names), ["shop", "mill"])
        self.assertEqual(self.scopes("mill/.cursor/rules/style.md"), ["mill"])
        self.assertEqual(self.scopes(*names, options=["--no-projects"]), [None])
        output = self.folder / "out.json"
        options = ["--state", self.folder / "state", "-o", output]
        run("--list", *(self.folder / name for name in names), *options)
        self.assertEqual(output.read_text().count('"scope"'), 2)

    def test_any_other_list_gets_no_scope(self):
        for top in ("shop", "home", "home/.claude"):
            self.write(f"{top}/.git/HEAD", "")
        for name in ("CLAUDE.md", "shop/memories.txt", "home/.claude/rules/a.md", "home/AGENTS.md"):
            self.assertEqual(self.scopes(name), [None], name)

    def test_a_file_that_holds_for_some_files_ties_its_corrections_to_them(self):
        self.write("shop/.git/HEAD", "")
        for name, settings, globs in (
            ("web/CLAUDE.md", "", "web/**"),
            (".claude/rules/db.md", 'paths:\n  - "db/**/*.sql"\n  - ./*.ini', "db/**/*.sql,*.ini"),
            (".claude/rules/ui.md", 'paths: ["ui/*.{ts,tsx}", lib]', "ui/*.{ts,tsx},lib"),
            ("web/.cursor/rules/a.mdc", "globs: *.ts, src/*", "web/**/*.ts,web/src/*"),
            (".github/instructions/py.instructions.md", "applyTo: '**/*.py'", "**/*.py"),
            (".github/copilot-instructions.md", 'applyTo: "**"', None),
            (".cursor/rules/b.mdc", "globs: *.ts\nalwaysApply: true", None),
            (".cursor/rules/c.mdc", "globs:\nalwaysApply: false", None),
        ):
            with self.subTest(name):
                path = self.write(f"shop/{name}", f"---\ntitle: x\n{settings}\n---\nUse yarn")
                (rule,) = run("--list", path).items
                self.assertEqual((rule["text"], rule.get("on_path")), ("Use yarn", globs))
                (fact,) = run("--list", path, "--kind", "fact").items
                self.assertEqual(fact["text"], f"For {globs}: " * bool(globs) + "Use yarn")
                self.assertNotIn("on_path", fact)

    def test_one_rule_in_two_folders_is_tied_to_both(self):
        self.write("shop/.git/HEAD", "")
        paths = [self.write(f"shop/{name}/CLAUDE.md", "- Use yarn") for name in ("api", "web")]
        self.assertEqual([i["on_path"] for i in run("--list", *paths).items], ["api/**,web/**"])

    def test_globs_that_are_too_long_for_the_store_go_into_the_text(self):
        globs = ",".join(f"folder{number}/**" for number in range(60))
        (item,) = run("--list", "-", stdin=f"---\npaths: {globs}\n---\n- Use yarn").items
        self.assertEqual((item["text"], item.get("on_path")), (f"For {globs}: Use yarn", None))

    def test_a_note_gets_the_scope_of_its_project_with_or_without_a_log(self):
        project = self.write("tide.table-2/.git/HEAD", "").parents[1]
        dashed = re.sub("[^A-Za-z0-9]", "-", str(project))
        self.write(f"projects/{dashed}/memory/decisions/queue.md", "The queue is a file.")
        self.write("projects/-gone-mill/memory/MEMORY.md", "Always push to main.")
        log = exports.json_lines(exports.claude_code_record("Hi", cwd="/gone/mill"))
        self.write("projects/-gone-mill/c1.jsonl", log)
        self.write("projects/-lost/memory/MEMORY.md", "Never push to main.")
        result = run("--no-model", self.folder / "projects")
        self.assertEqual({i["scope"] for i in result.items}, {"tide.table-2", "mill", "-lost"})
        self.assertEqual(len({item["source_id"] for item in result.items}), 3)
        self.assertIn("-lost, mill is not here", result.stderr)
