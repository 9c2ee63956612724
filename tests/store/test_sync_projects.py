"""Projects across machines: each entry stays in its repository, whatever that is called where."""

import os
import random
from itertools import permutations

from tests.support.machines import MachinesTest


class ProjectsTest(MachinesTest):
    def clone(self, machine, path, remote=None):
        """As much of a repository as memstore reads."""
        git = self.folder / f"{machine.home.name}-work" / path / ".git"
        git.mkdir(parents=True)
        (git / "HEAD").write_text("ref: refs/heads/main\n")
        (git / "description").write_text("Unnamed repository\n")
        origin = f'[remote "origin"]\n\turl = {remote}\n' if remote else ""
        (git / "config").write_text(origin)
        return git.parent

    def at(self, folder, action, *arguments):
        before = os.getcwd()
        os.chdir(folder)
        try:
            return action(*arguments)
        finally:
            os.chdir(before)

    def tell(self, machine, folder, text):
        self.at(folder, machine.add, text, "--here")

    def live(self, machine, folder):
        return self.at(folder, machine.live, "--here")

    def scopes(self, machine):
        return {entry["text"]: entry["scope"] for entry in machine.json("list")}

    def assert_at_rest(self):
        self.assertEqual([machine.view() for machine in self.machines], [self.a.view()] * 3)
        for machine in self.machines:
            machine.sync()
        self.assertEqual([machine.sync()["written"] for machine in self.machines], [False] * 3)


class Examples(ProjectsTest):
    def two_named_api(self):
        self.shop = self.clone(self.a, "api", "https://example.com/shop/api.git")
        self.bank = self.clone(self.b, "api", "git@example.com:bank/api.git")
        self.tell(self.a, self.shop, "Shop rule")
        self.tell(self.b, self.bank, "Bank rule")

    def test_two_repositories_of_one_name_stay_two_and_the_first_keeps_the_name(self):
        for order in permutations(range(3)):
            self.start_afresh()
            self.two_named_api()
            for number in order * 2:
                self.machines[number].sync()
            self.assert_at_rest()
            self.assertEqual(self.scopes(self.c), {"Shop rule": "api", "Bank rule": "api-2"})
            self.assertEqual(self.live(self.b, self.bank), ["Bank rule"])

    def test_the_machine_whose_name_changes_is_told_once(self):
        self.two_named_api()
        self.a.sync()
        joining = self.b.ok(
            "-q", "sync", self.shared, "--key", self.a.json("sync", "--show-key")["key"]
        )
        self.assertIn("the scope api is now called api-2", joining.err)
        self.assertEqual(self.b.ok("-q", "sync").err, "")

    def test_a_forget_in_one_leaves_the_other_even_before_they_meet(self):
        self.two_named_api()
        self.tell(self.a, self.shop, "Use tabs")
        self.tell(self.b, self.bank, "Use tabs")
        self.at(self.bank, self.b.ok, "forget", "--here", "--yes")
        self.sync_all()
        self.assertEqual(self.scopes(self.b), {"Shop rule": "api", "Use tabs": "api"})

    def test_the_same_import_into_each_is_two_entries(self):
        self.two_named_api()
        for machine in (self.a, self.b):
            machine.propose("Use tabs", scope="api", source_id="CLAUDE.md")
        self.sync_all()
        self.assertCountEqual([entry["scope"] for entry in self.c.json("review")], ["api", "api-2"])

    def test_one_repository_under_two_names_is_one_project(self):
        here = self.clone(self.a, "shop", "https://me:zqxtoken@example.com/Shop/api.git")
        there = self.clone(self.b, "work", "ssh://git@example.com:22/shop/api")
        self.tell(self.a, here, "Use tabs")
        self.tell(self.b, there, "Use uv")
        self.tell(self.b, there, "Use make")
        self.at(here, self.a.ok, "forget", "--id", self.at(here, self.a.add, "Use make", "--here"))
        self.sync_all()
        self.assert_at_rest()
        self.assertEqual(self.scopes(self.b), {"Use tabs": "shop", "Use uv": "shop"})
        third = self.clone(self.c, "third", "git@example.com:shop/api.git")
        for machine, folder in ((self.a, here), (self.b, there), (self.c, third)):
            self.assertEqual(self.live(machine, folder), ["Use tabs", "Use uv"])
        self.assertEqual(self.holders("zqx"), [here / ".git" / "config"])
        self.assertEqual(self.holders("a-work", self.shared), [])

    def test_entries_that_all_machines_had_before_their_scope_stood_for_anything(self):
        for names in permutations(("shop", "work")):
            self.start_afresh()
            for name in names:
                self.a.add(f"Rule of {name}", "--scope", name)
            self.sync_all()
            for machine, name in zip(self.machines, names):
                folder = self.clone(machine, name, "https://example.com/shop.git")
                self.assertEqual(self.live(machine, folder), [f"Rule of {name}"])
            self.sync_all()
            self.assertEqual(self.live(self.b, folder), ["Rule of shop", "Rule of work"])

    def test_repositories_of_one_name_without_a_remote_are_one_project(self):
        folders = [self.clone(machine, "notes") for machine in (self.a, self.b)]
        self.tell(self.a, folders[0], "Use tabs")
        self.tell(self.b, folders[1], "Use uv")
        self.sync_all()
        self.assert_at_rest()
        self.assertEqual(self.live(self.b, folders[1]), ["Use tabs", "Use uv"])

    def test_a_rename_travels_and_takes_along_what_was_added_meanwhile(self):
        self.two_named_api()
        self.sync_all()
        self.c.ok("scopes", "--rename", "api-2", "bank")
        self.tell(self.b, self.bank, "Later rule")
        self.sync_all()
        self.assert_at_rest()
        expected = {"Shop rule": "api", "Bank rule": "bank", "Later rule": "bank"}
        self.assertEqual(self.scopes(self.a), expected)

    def test_a_rename_undoes_no_move_that_was_made_elsewhere(self):
        self.two_named_api()
        self.sync_all()
        self.b.ok("edit", self.b.id_of("Bank rule"), "--scope", "api")
        self.a.ok("scopes", "--rename", "api-2", "bank")
        self.sync_all()
        self.assertEqual(self.live(self.a, self.shop), ["Bank rule", "Shop rule"])

    def test_nor_does_it_save_an_entry_from_a_forget_of_its_project(self):
        self.two_named_api()
        self.sync_all()
        self.at(self.bank, self.b.ok, "forget", "--here", "--yes")
        self.a.ok("scopes", "--rename", "api-2", "bank")
        self.sync_all()
        self.assertEqual(self.holders("Bank rule"), [])

    def test_two_names_can_be_swapped(self):
        self.two_named_api()
        self.sync_all()
        for names in (("api", "spare"), ("api-2", "api"), ("spare", "api-2")):
            self.a.ok("scopes", "--rename", *names)
        self.sync_all()
        self.assert_at_rest()
        self.assertEqual(self.scopes(self.b), {"Shop rule": "api-2", "Bank rule": "api"})
        self.assertEqual(self.live(self.b, self.bank), ["Bank rule"])

    def test_a_merge_travels(self):
        self.two_named_api()
        self.sync_all()
        self.a.ok("scopes", "--merge", "api-2", "api")
        self.tell(self.b, self.bank, "Later rule")
        self.sync_all()
        self.assert_at_rest()
        self.assertEqual(self.live(self.b, self.bank), ["Bank rule", "Later rule", "Shop rule"])

    def test_so_does_the_rename_of_a_scope_that_stands_for_nothing(self):
        self.a.add("Rows", "--scope", "club")
        self.sync_all()
        self.b.ok("scopes", "--rename", "club", "rowing")
        self.sync_all()
        self.assertEqual(self.scopes(self.a), {"Rows": "rowing"})

    def test_a_restore_from_before_a_name_changed_puts_entries_in_their_own_project(self):
        self.two_named_api()
        snapshot = self.b.json("backup")["path"]
        self.sync_all()
        self.b.ok("restore", snapshot)
        self.assertEqual(self.scopes(self.b), {"Bank rule": "api-2"})
        self.sync_all()
        self.assertEqual(self.live(self.a, self.shop), ["Shop rule"])


class RandomHistories(ProjectsTest):
    """Three remotes, cloned under few names. No entry may reach a model in another project."""

    def test_entries_stay_in_their_project_and_the_machines_agree(self):
        for seed in range(int(os.environ.get("MEMSTORE_TEST_SEEDS", "2"))):
            with self.subTest(seed=seed):
                self.start_afresh()
                self.random = random.Random(seed)
                self.play()

    def play(self):
        self.project_of, self.forgotten, self.backups, self.clones = {}, set(), [], []
        self.restored = set()
        self.joined = {remote: {remote} for remote in range(3)}
        for machine in self.machines:
            machine.skew = self.random.choice((0, -500, 500))
            for remote in self.joined:
                path = f"{remote}/{self.random.choice(('api', 'api', 'web', 'api-2'))}"
                folder = self.clone(machine, path, f"https://example.com/{remote}.git")
                self.clones.append((machine, folder, remote))
        moves = [self.add_rule] * 5 + [self.exchange] * 5 + [self.rename] * 2
        moves += (self.merge, self.forget, self.copy, self.restore)
        for step in range(30):
            machine, folder, remote = self.random.choice(self.clones)
            self.random.choice(moves)(machine, folder, remote, step)
            for text in self.live(machine, folder):
                self.assertIn(self.project_of[text], self.joined[remote], text)
        self.sync_all()
        self.sync_all()
        self.assert_at_rest()
        for machine, folder, remote in self.clones:
            live = set(self.live(machine, folder))
            own = {text for text, project in self.project_of.items() if project == remote}
            self.assertLessEqual(own - self.forgotten, live)
            self.assertLessEqual({self.project_of[text] for text in live}, self.joined[remote])

    def scope_at(self, machine, folder):
        """None while the project has no entry there."""
        entries = self.at(folder, machine.json, "inject", "--here")
        return entries[0]["scope"] if entries else None

    def add_rule(self, machine, folder, remote, step):
        self.tell(machine, folder, f"Rule {step}")
        self.project_of[f"Rule {step}"] = remote

    def exchange(self, machine, *_):
        machine.sync()

    def rename(self, machine, folder, *_):
        if scope := self.scope_at(machine, folder):
            name = self.random.choice(("api", "web", "api-2", "shop"))
            result = machine.run("scopes", "--rename", scope, name)
            self.assertTrue(result.status == 0 or "is in use" in result.err, result)

    def merge(self, machine, folder, remote, _step):
        _, other, its_remote = self.random.choice([c for c in self.clones if c[0] == machine])
        names = {self.scope_at(machine, folder), self.scope_at(machine, other)} - {None}
        if len(names) == 2:
            machine.ok("scopes", "--merge", *sorted(names))
            joined = self.joined[remote] | self.joined[its_remote]
            self.joined.update(dict.fromkeys(joined, joined))

    def forget(self, machine, folder, remote, _step):
        if live := self.live(machine, folder):
            self.at(folder, machine.ok, "forget", "--here", "--yes")
            self.forgotten.update(live)
            if machine in self.restored:  # Its snapshots have entries that it has not.
                joined = self.joined[remote]
                self.forgotten.update(t for t, its in self.project_of.items() if its in joined)

    def copy(self, machine, _folder, _remote, step):
        self.backups.append(self.folder / "shared" / "backups" / f"{step}.db")
        self.backups[-1].parent.mkdir(exist_ok=True)
        machine.ok("backup", self.backups[-1])

    def restore(self, machine, *_):
        if self.backups:
            machine.sync()  # So that the restore loses nothing for good.
            self.restored.add(machine)
            machine.ok("restore", self.random.choice(self.backups))
