"""What people type by mistake or without quotes, and their own list of sensitive phrases."""

from tests.support.store import StoreTest, needs_links, proposal, run


class UnquotedText(StoreTest):
    def setUp(self):
        super().setUp()
        self.add("Rows")

    def test_a_flag_that_may_be_part_of_the_text_is_refused(self):
        for text in (
            "Always run pytest with -q",
            "Always run pytest -q",
            "Never pass --share to the asthma tool",
            "Mention my asthma with --share",
            "Print reports as --json",
            "Never use git push --force",
            "List files with ls -la",
            "Check the --version first",
            "Start by reading --help",
            "Restore with git checkout -- file",
            "Always call it with --here",
            "Build with --scope web",
            "Run lint --on-command git commit",
        ):
            for command in (["add"], ["supersede", 1]):
                with self.subTest(text):
                    self.refused("in quotes", *command, *text.split())
            self.assertEqual(self.json("add", text)["text"], text)

    def test_so_is_the_rest_of_a_flag_s_text(self):
        self.propose("Sings")
        self.refused("in quotes", "edit", 1, "--text", "Rows", "daily")
        self.refused("in quotes", "approve", 2, "--text", "Sings", "daily")

    def test_what_can_mean_only_one_thing_is_taken(self):
        for line, text in {
            "-q --kind correction Never use tabs": "Never use tabs",
            "Never use emoji --kind correction --importance 3": "Never use emoji",
            "-- Always run pytest with -q": "Always run pytest with -q",
            "Keeps it at -5 - or less": "Keeps it at -5 - or less",
        }.items():
            self.assertEqual(self.json("add", *line.split())["text"], text)
        self.assertEqual(self.json("supersede", 1, "--", "Rows", "-q")["text"], "Rows -q")


class FirstScreens(StoreTest):
    def test_the_bare_command_prints_the_help_and_makes_no_store(self):
        self.assertEqual(run(), (0, run("--help").out, ""))
        self.assertIn("usage: memstore", run().out)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_forget_with_words_points_to_list_and_with_a_number_to_its_flag(self):
        self.add("Reads Orwell")
        self.refused("`memstore .*list Orwell`", "forget", "Orwell")
        self.refused("`memstore .*list reads Orwell`", "forget", "reads", "Orwell")
        self.refused("--id 1 --id 2", "forget", 1, 2)


class MistypedNames(StoreTest):
    def setUp(self):
        super().setUp()
        self.load(proposal("Rows", source_id="chat-9", scope="Café Bleu"))
        self.load(proposal("Sings", source_id="list:My Notes.md@0123abcd"))

    def test_forget_refuses_a_name_that_differs_only_in_case_or_spacing(self):
        for flags, stored in (
            (["--source", "Chat-9"], "chat-9"),
            (["--source", "chat - 9"], "chat-9"),
            (["--source", "chat-9", "--source", "list:mynotes.md"], "list:My Notes.md"),
            (["--source-glob", "CHAT-*"], "chat-9"),
            (["--scope", "CAFÉ BLEU", "--yes"], "Café Bleu"),
            (["--scope", "Café  Bleu", "--source", "chat-9"], "Café Bleu"),
            (["--scope", "CaféBleu", "--dry-run"], "Café Bleu"),
        ):
            with self.subTest(flags):
                self.refused(f"did you mean '{stored}", "forget", *flags)

    def test_an_unknown_name_is_quiet_for_cron(self):
        for flags in (["--source", "chat-8"], ["--source-glob", "mail-*"], ["--scope", "mill"]):
            self.assertEqual(self.run_command("-q", "forget", *flags, "--yes"), (0, "", ""))
        self.assertEqual(self.ids("list"), [1, 2])

    def test_of_two_such_names_the_exact_one_is_meant(self):
        self.add("Hums", "--source", "Chat-9")
        self.ok("forget", "--source", "Chat-9")
        self.assertEqual(self.ids("list"), [1, 2])


class OwnList(StoreTest):
    def setUp(self):
        super().setUp()
        self.load("Works on Project Bluebird", "Consults for Acme", "Has 2 clients on my project")
        self.own_list = self.db.parent / "sensitive.txt"

    def test_it_is_read_as_people_write_lists(self):
        for written in (
            "Project Bluebird\nAcme\n",
            "Project Bluebird, Acme",
            "Project Bluebird;Acme,",
            "Project Bluebird\tAcme",
            "1. Project Bluebird\n2) Acme  # my client",
            "(1) Project Bluebird\n(2) Acme",
            "# clients\n- Project Bluebird\n* [x] Acme (since May)",
            '"Project Bluebird", "Acme" // clients',
            "\ufeff• Project Bluebird\r\n• Acme #work\r\n",
            "Secret: Project Bluebird，Acme",
        ):
            with self.subTest(written):
                self.own_list.write_bytes(written.encode())
                self.assertEqual(self.ids("inject", "--no-sensitive"), [3])

    @needs_links
    def test_one_that_can_t_be_read_is_an_error(self):
        for target in (self.folder / "gone.txt", self.own_list, self.folder):
            self.own_list.symlink_to(target)
            self.refused("sensitive.txt", "inject", "--no-sensitive")
            self.own_list.unlink()
