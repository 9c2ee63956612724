"""A project is a repository, and a scope is the name that stands for it."""

import itertools
import json
import os
import shutil
import subprocess
import unittest
from pathlib import Path
from unittest import mock

from tests.support.assistants import AssistantTest, prompt_event, start_event, statements_in
from tests.support.store import needs_links, on_windows, proposal, tool_call

ACME, BIRDS = "https://example.invalid/acme/api.git", "https://example.invalid/me/birds.git"


class ProjectTest(AssistantTest):
    sessions = map(str, itertools.count())

    def add_in(self, folder, text, *flags):
        """Returns the scope that the entry got."""
        self.work_in(folder)
        scope = self.json("add", text, "--here", *flags)["scope"]
        os.chdir(self.folder)  # Windows can't rename a folder that is in use.
        return scope

    def opening(self, folder):
        return self.ask(start_event(next(self.sessions), cwd=str(folder)))

    def sent_in(self, folder):
        return sorted(statements_in(self.opening(folder)[0]))

    def stands_for(self):
        return {row["scope"]: row["stands_for"] for row in self.json("scopes")}


class Here(ProjectTest):
    def linked_folder(self, name, git_folder, common=None):
        """A worktree or, with no common folder, a submodule."""
        folder = self.folder / name
        folder.mkdir(parents=True)
        (folder / git_folder).mkdir(parents=True)
        (folder / ".git").write_bytes(f"gitdir: {git_folder}\r\n".encode())
        if common:
            (folder / git_folder / "commondir").write_text(common + "\n")
        return folder

    def test_it_is_named_after_the_nearest_repository_and_starts_no_process(self):
        self.patch(mock.patch.object(subprocess, "Popen", side_effect=AssertionError))
        self.assertEqual(self.add_in(self.repository("my shop") / "src" / "deep", "A"), "my shop")
        self.assertEqual(self.add_in(self.repository("my shop/vendor/库"), "B"), "库")
        self.assertEqual(self.sent_in(self.folder / "my shop/vendor/库"), ["B"])

    def test_a_worktree_goes_by_the_main_repository(self):
        for name, git_folder, scope in (
            ("absolute", self.repository("shop") / ".git" / "worktrees" / "a", "shop"),
            ("relative", Path("../shop/.git/worktrees/b"), "shop"),
            ("of a bare one", Path("../mill.git/worktrees/c"), "mill"),
        ):
            folder = self.linked_folder(name, git_folder, "../..")
            self.assertEqual(self.add_in(folder, name), scope)

    def test_without_git_it_is_a_folder_with_its_subfolders(self):
        self.assertEqual(self.add_in(self.folder / "book", "Chapters are short"), "book")
        self.assertEqual(self.add_in(self.folder / "book/one/drafts", "Uses LaTeX"), "book")
        self.assertEqual(self.add_in(self.folder / "old/book", "Is about owls"), "book-2")
        self.assertEqual(self.sent_in(self.repository("book/tools")), [])
        expected = ["Chapters are short", "Uses LaTeX"]
        self.assertEqual(self.sent_in(self.folder / "book/one"), expected)
        self.assertEqual(self.sent_in(self.repository("book")), expected)

    def test_neither_dotfiles_in_the_home_nor_an_empty_git_folder_make_one_project(self):
        self.repository("", "https://example.invalid/me/dotfiles")
        (self.folder / "code" / ".git").mkdir(parents=True)
        self.add_in(self.folder, "The shell is fish")
        for name in ("letters", "taxes", "code/a", "code/b"):
            self.add_in(self.folder / name, f"Said in {name}")
        for name in ("letters", "taxes", "code/a", "code/b"):
            self.assertEqual(self.sent_in(self.folder / name), [f"Said in {name}"])
        self.assertEqual(self.sent_in(self.folder), ["The shell is fish"])

    def test_git_s_files_may_be_anything(self):
        self.add("Uses make")
        for number, name in enumerate(("config", "HEAD", "commondir", "../.git")):
            for data in (b"", b"\xff\0\n", b'[remote "origin"]\nurl = a\0b', b"gitdir: " * 999):
                top = self.repository(f"{number}-{len(data)}")
                if name == "../.git":
                    shutil.rmtree(top / ".git")
                Path(os.path.normpath(top / ".git" / name)).write_bytes(data)
                self.assertEqual(self.sent_in(top), ["Uses make"], (name, data))

    @needs_links
    def test_a_link_to_a_repository_is_that_repository(self):
        (self.folder / "current").symlink_to(self.repository("shop"))
        self.add_in(self.folder / "shop", "Uses make")
        self.assertEqual(self.sent_in(self.folder / "current"), ["Uses make"])

    def test_every_command_with_scope_takes_it(self):
        self.work_in(self.repository("shop"))
        self.add("Elsewhere", "--scope", "blog")
        self.ok("edit", self.add("Uses make"), "--here")
        self.ok("supersede", self.add("Uses tabs"), "Uses spaces", "--here")
        self.assertEqual(self.texts("list", "--here"), ["Uses make", "Uses spaces"])
        self.assertEqual(self.texts("inject"), [])
        self.assertEqual(self.texts("inject", "--here"), ["Uses spaces", "Uses make"])
        self.assertEqual(len(self.texts("inject", "--here", "--scope", "blog")), 3)
        self.refused("one of the two", "add", "Both", "--here", "--scope", "blog")

    def test_the_root_folder_is_no_project(self):
        self.work_in(Path(self.folder.anchor))
        self.refused("no project", "add", "Uses make", "--here")

    def test_the_hook_goes_by_the_event_s_folder(self):
        for name in ("shop", "blog"):
            self.add(f"The {name} uses make", "--scope", name)
            self.work_in(self.repository(name))
        event = prompt_event("uses", cwd=str(self.folder / "shop" / "deleted"))
        self.assertEqual(self.hook(event, "--here"), ["The shop uses make"])
        self.assertEqual(self.hook(event), [])
        cursor = {"hook_event_name": "sessionStart", "workspace_roots": [str(self.folder / "shop")]}
        answer = self.json("hook", "--here", stdin=json.dumps(cursor))
        self.assertIn("The shop uses make", answer["additional_context"])


class OneName(ProjectTest):
    def test_two_repositories_are_apart_with_or_without_remotes(self):
        for number, remotes in enumerate(itertools.product((ACME, None), (BIRDS, None))):
            self.db = self.folder / f"store{number}" / "memstore.db"
            job, hobby = (self.repository(f"{number}{n}/api", remotes[n]) for n in (0, 1))
            self.assertEqual(self.add_in(job, "Deploys by staging"), "api")
            self.assertEqual(self.sent_in(hobby), [])
            self.assertEqual(self.add_in(hobby, "Counts finches"), "api-2")
            self.assertEqual(self.sent_in(hobby), ["Counts finches"])
            self.work_in(hobby)
            self.ok("forget", "--here", "--yes")
            self.assertEqual(self.texts("list"), ["Deploys by staging"])
            self.assertEqual(self.sent_in(job), ["Deploys by staging"])

    def test_a_free_scope_goes_to_the_first_that_is_used_and_the_operator_is_told_once(self):
        self.add("Deploys by staging", "--scope", "api")
        job, hobby = self.repository("job/api"), self.repository("hobby/api")
        context, notice = self.opening(job)
        self.assertEqual(notice, f"memstore: the scope api now stands for {job}")
        self.assertEqual(self.opening(job), (context, ""))
        self.assertEqual(statements_in(context), ["Deploys by staging"])
        self.assertEqual(self.sent_in(hobby), [])

    def test_so_it_does_through_inject_and_the_server(self):
        for name, argv in {"api": ["inject", "--here"], "web": ["mcp", "--here"]}.items():
            self.add("Deploys by staging", "--scope", name)
            results = []
            for parent in ("job", "hobby", "job"):
                self.work_in(self.repository(f"{parent}/{name}", f"host:{parent}/{name}"))
                results.append(self.ok("-q", *argv, stdin=tool_call("recall")))
            self.assertEqual(["staging" in result.out for result in results], [True, False, True])
            self.assertEqual(["stands for" in r.err for r in results], [True, False, False])

    def test_but_never_through_forget(self):
        self.add("Deploys by staging", "--scope", "api")
        self.work_in(self.repository("hobby/api"))
        self.refused("api", "forget", "--here", "--yes")
        self.assertEqual(self.stands_for(), {"api": []})

    def test_nor_through_a_dry_run_or_a_visit_before_it_has_entries(self):
        self.opening(self.repository("hobby/api"))
        self.add("Deploys by staging", "--scope", "api")
        self.work_in(self.folder / "hobby/api")
        self.run_command("forget", "--here", "--yes", "--dry-run")
        self.assertEqual(self.sent_in(self.repository("job/api")), ["Deploys by staging"])

    def test_a_scope_is_free_again_once_its_folder_is_gone_unless_it_has_a_remote(self):
        for name, remote, inherited in (("api", ACME, []), ("web", None, ["Uses make"])):
            self.add_in(self.repository(f"old/{name}", remote), "Uses make")
            shutil.rmtree(self.folder / "old")
            self.assertEqual(self.sent_in(self.repository(f"new/{name}")), inherited)

    def test_a_renamed_repository_keeps_its_scope_from_one_that_took_its_place(self):
        self.add_in(self.repository("api"), "Uses make")
        (self.folder / "api").rename(self.folder / "attic")
        self.repository("api")
        self.assertEqual(self.sent_in(self.folder / "attic"), ["Uses make"])
        self.assertEqual(self.sent_in(self.folder / "api"), [])

    def test_a_proposal_lands_in_the_project_of_its_folder(self):
        self.add_in(self.repository("job/api", ACME), "Uses make")
        folders = (self.repository("hobby/api", BIRDS), self.repository("copy", ACME), "/gone/mill")
        self.propose(*(proposal("Uses uv", scope=Path(f).name, folder=str(f)) for f in folders))
        self.assertEqual([e["scope"] for e in self.json("review")], ["api-2", "api", "mill"])


class Remotes(ProjectTest):
    def test_every_way_to_write_one_is_one_project(self):
        self.add_in(self.repository("api", ACME), "Uses make")
        for number, remote in enumerate(
            (
                "git@example.invalid:acme/api.git",
                "ssh://git@example.invalid:2222/acme/api",
                "http://Example.invalid/Acme/API/",
                "git://example.invalid/acme/api.git/",
                "git+ssh://example.invalid/acme/api",
                '"https://example.invalid/acme/api"',
                "https://example.invalid/acme/api.git  # ours",
            )
        ):
            self.assertEqual(
                self.sent_in(self.repository(f"c{number}", remote)), ["Uses make"], remote
            )

    def test_near_ones_are_not(self):
        self.add_in(self.repository("api", ACME), "Uses make")
        self.add_in(self.repository("web", "git@example.invalid:17/web.git"), "Uses npm")
        for number, remote in enumerate(
            (
                "https://example.invalid/acme/api2",
                "https://other.invalid/acme/api",
                "https://example.invalid/acme/api/sub",
                "git@example.invalid:42/web.git",
            )
        ):
            self.assertEqual(self.sent_in(self.repository(f"{number}/api", remote)), [], remote)

    def test_no_credential_is_stored(self):
        for number, remote in enumerate(
            (
                "https://zqname:zqword@example.invalid/acme/api.git",
                "https://zqtoken@example.invalid/acme/api",
                "https://zqname:zq/a@zqb@example.invalid:8443/acme/api",
                "https://example.invalid/acme/api.git?private_token=zqtoken",
                "zqname@example.invalid:acme/api.git",
            )
        ):
            self.assertEqual(self.add_in(self.repository(f"c{number}", remote), number), "c0")
        shared = self.db.parent / "shared"
        shared.mkdir()
        self.ok("sync", shared)
        self.ok("backup")
        self.assertEqual(self.files_holding("zqna") + self.files_holding("zqto"), [])
        self.assertEqual(self.stands_for()["c0"][0], "example.invalid/acme/api")

    def test_a_repository_keeps_its_entries_when_it_gains_or_changes_its_remote(self):
        top = self.repository("api")
        self.add_in(top, "Uses make")
        for remote in (ACME, BIRDS):
            (top / ".git" / "config").write_text(f'[remote "origin"]\n\turl = {remote}\n')
            self.assertEqual(self.sent_in(top), ["Uses make"])
        self.assertEqual(self.sent_in(self.repository("clone", BIRDS)), ["Uses make"])


class Naming(ProjectTest):
    def setUp(self):
        super().setUp()
        self.job, self.hobby = self.repository("job/api", ACME), self.repository("hobby/api")
        self.add_in(self.job, "Uses make")
        self.add_in(self.hobby, "Counts finches")

    def test_scopes_shows_what_each_stands_for(self):
        remote = "example.invalid/acme/api"
        expected = {"api": [remote, str(self.job)], "api-2": [str(self.hobby)]}
        self.assertEqual(self.stands_for(), expected)
        self.assertIn(remote, self.ok("scopes").out)

    def test_a_rename_takes_the_entries_and_the_project_along(self):
        self.refused("in use", "scopes", "--rename", "api-2", "api")
        self.refused("no scope", "scopes", "--rename", "mill", "dock")
        self.ok("scopes", "--rename", "api-2", "birds")
        self.assertEqual(self.add_in(self.hobby, "Counts owls"), "birds")
        self.assertEqual(self.sent_in(self.hobby), ["Counts finches", "Counts owls"])
        self.assertEqual(self.sent_in(self.job), ["Uses make"])

    def test_a_merge_makes_two_one(self):
        self.refused("no scope", "scopes", "--merge", "api-2", "mill")
        self.ok("scopes", "--merge", "api-2", "api")
        for folder in (self.job, self.hobby):
            self.assertEqual(self.sent_in(folder), ["Counts finches", "Uses make"])

    def test_an_open_conversation_is_not_told_that_a_renamed_scope_s_entries_ended(self):
        self.work_in(self.hobby)
        self.ask(start_event())
        self.ok("scopes", "--rename", "api-2", "birds")
        self.assertEqual(statements_in(self.ask(prompt_event("go on"))[0]), [])
        self.assertEqual(self.ask(prompt_event("go on")), ("", ""))


class AHostsOwnScope(ProjectTest):
    def setUp(self):
        super().setUp()
        self.ok("setup", "claude-desktop", "--scope", "home")
        self.add("The boiler is in the loft", "--scope", "home")

    def test_no_repository_or_folder_of_that_name_gets_it(self):
        for folder in (self.repository("code/home"), self.folder / "plain" / "home"):
            self.assertNotEqual(self.add_in(folder, "Uses make"), "home")
            self.assertEqual(self.sent_in(folder), ["Uses make"])
        self.assertEqual(self.stands_for()["home"], ["a host's own"])

    def test_nor_if_the_host_s_settings_came_from_an_earlier_release(self):
        self.db.unlink()
        self.add("The boiler is in the loft", "--scope", "home")
        self.assertEqual(self.sent_in(self.repository("code/home")), [])

    def test_a_model_s_command_gets_it_only_when_it_is_named(self):
        self.add("The boiler is in the cellar now", "--scope", "home")
        for command in ("annotate", "tidy"):
            argv = [command, "--command", self.model_saying("")]
            (self.folder / "prompts").write_text("")
            self.run_command(*argv)
            self.assertEqual(self.prompts(), [], command)
            self.run_command(*argv, "--scope", "home")
            self.assertIn("boiler", "".join(self.prompts()), command)


class TwoMachines(ProjectTest):
    def on(self, machine):
        self.db = self.folder / machine / "memstore.db"

    def sync(self):
        (self.folder / "shared").mkdir(exist_ok=True)
        self.on("A")
        self.ok("sync", self.folder / "shared")
        key = self.json("sync", "--show-key")["key"]
        for machine in "BAB":
            self.on(machine)
            self.ok("sync", self.folder / "shared", "--key", key)

    def test_clones_of_one_remote_are_one_project_under_any_names(self):
        clones = {"A": self.repository("a/api", ACME), "B": self.repository("b/backend", ACME)}
        for machine, folder in clones.items():
            self.on(machine)
            self.add_in(folder, f"Said on {machine}")
        self.sync()
        for machine, folder in clones.items():
            self.on(machine)
            self.assertEqual(self.sent_in(folder), ["Said on A", "Said on B"])

    def test_two_repositories_of_one_name_stay_apart_though_each_was_first_on_its_machine(self):
        remotes = {"A": ACME, "B": BIRDS}
        for machine, remote in remotes.items():
            self.on(machine)
            self.add_in(self.repository(f"{machine}/code/api", remote), f"Said on {machine}")
        self.sync()
        for machine, (first, remote) in itertools.product("AB", remotes.items()):
            self.on(machine)
            clone = self.repository(f"clones/{machine}{first}/api", remote)
            self.assertEqual(self.sent_in(clone), [f"Said on {first}"])

    def test_a_host_s_own_scope_is_kept_from_repositories_elsewhere(self):
        self.on("A")
        self.ok("setup", "claude-desktop", "--scope", "home")
        self.add("The boiler is in the loft", "--scope", "home")
        self.ok("setup", "claude-desktop", "--remove")
        self.sync()
        self.assertEqual(self.sent_in(self.repository("code/home", ACME)), [])


@unittest.skipUnless(shutil.which("git") and not on_windows, "needs git")
class WithRealGit(ProjectTest):
    """No remote is ever contacted."""

    def git(self, folder, *argv):
        settings = ("user.name=t", "user.email=t@example.invalid", "protocol.file.allow=always")
        flags = [word for setting in settings for word in ("-c", setting)]
        # Inside a hook of git's, these would lead it to the repository that is being tested.
        variables = {name: os.environ[name] for name in os.environ if not name.startswith("GIT_")}
        command = ["git", *flags, "-C", self.folder / folder, *argv]
        subprocess.run(command, check=True, capture_output=True, env=variables)

    def init(self, name, *flags):
        self.git("", "init", *flags, name)
        self.git(name, "checkout", "-b", "trunk")
        self.git(name, "commit", "--allow-empty", "-m", name)
        return self.folder / name

    def test_worktrees_clones_and_a_renamed_folder_are_one_project(self):
        self.add_in(self.init("ledger"), "Uses make")
        self.git("ledger", "worktree", "add", "../2")
        self.git("ledger", "worktree", "add", ".trees/a")
        self.git("", "clone", "ledger", "copy")
        self.git("", "clone", "2", "copy-of-a-worktree")
        for name in ("2", "ledger/.trees/a", "copy", "copy-of-a-worktree"):
            self.assertEqual(self.sent_in(self.folder / name), ["Uses make"], name)
        (self.folder / "ledger").rename(self.folder / "books")
        self.git("books", "gc")
        self.assertEqual(self.sent_in(self.folder / "books"), ["Uses make"])
        self.assertEqual(self.sent_in(self.init("ledger")), [])

    def test_so_are_two_clones_of_a_bare_repository(self):
        self.git("", "init", "--bare", "hub.git")
        self.git("", "clone", "hub.git", "one")
        self.git("", "clone", (self.folder / "hub.git").as_uri(), "two")
        self.add_in(self.folder / "one", "Uses make")
        self.assertEqual(self.sent_in(self.folder / "two"), ["Uses make"])

    def test_and_a_repository_with_a_separate_git_folder_and_its_worktree(self):
        for name in ("shop", "blog"):
            (self.folder / "gits" / name).mkdir(parents=True)
            top = self.init(name, "--separate-git-dir", self.folder / "gits" / name / "git")
            self.git(name, "worktree", "add", f"../{name}-fix")
            self.assertEqual(self.add_in(top, f"Said in {name}"), name)
            self.assertEqual(self.sent_in(self.folder / f"{name}-fix"), [f"Said in {name}"])

    def test_and_one_that_was_made_without_git_s_template_and_its_worktree(self):
        self.add_in(self.init("shop", "--template="), "Uses make")
        self.git("shop", "worktree", "add", "../fix")
        self.assertEqual(self.sent_in(self.folder / "fix"), ["Uses make"])

    def test_a_repository_keeps_its_scope_when_the_worktree_that_named_it_is_removed(self):
        self.init("api")
        self.git("api", "worktree", "add", "../fix")
        self.add_in(self.folder / "fix", "Uses make")
        self.git("api", "worktree", "remove", "../fix")
        self.assertEqual(self.sent_in(self.init("hobby/api")), [])
        self.assertEqual(self.sent_in(self.folder / "api"), ["Uses make"])

    def test_a_submodule_has_its_own_entries_and_those_of_the_project_around_it(self):
        self.add_in(self.init("lib"), "Said in lib")
        self.add_in(self.init("shop"), "Said in shop")
        self.git("shop", "submodule", "add", self.folder / "lib", "vendor/tools")
        self.set_clock("2030-01-01")
        for branch in ("search", "cart"):
            self.git("shop", "checkout", "-b", branch)
            self.add_in(self.folder / "shop", f"Stopped on {branch}", "--category", "handoff")
        inner = self.folder / "shop/vendor/tools"
        self.assertEqual(self.add_in(inner, "Said in tools"), "lib")
        around = ["2030-01-01: Stopped on cart", "Said in shop"]
        self.assertEqual(self.sent_in(inner), sorted([*around, "Said in lib", "Said in tools"]))
        self.assertEqual(self.sent_in(self.folder / "shop"), around)

    def test_a_repository_inside_another_gets_its_entries_only_once_it_is_a_submodule(self):
        self.add_in(self.init("shop"), "Said in shop")
        inner = self.init("shop/tools")
        self.assertEqual(self.sent_in(inner), [])
        self.git("shop", "submodule", "add", "./tools", "tools")
        self.assertEqual(self.sent_in(inner), ["Said in shop"])


class Moving(ProjectTest):
    def test_a_conversation_that_moves_gets_that_project_s_brief_once(self):
        self.set_clock("2030-01-01")
        mill, dock = self.repository("mill"), self.repository("dock")
        self.add("No emoji", "--kind", "correction")
        self.add_in(mill, "Grinds on port 7030")
        self.add_in(dock, "Berths are on port 7040")
        self.add_in(dock, "Stopped at the draught column", "--category", "handoff")
        self.ask(start_event(cwd=str(mill)))
        moves = (prompt_event("carry on", cwd=str(f)) for f in (dock, dock / "src", mill, dock))
        first, *later = (statements_in(self.ask(event)[0]) for event in moves)
        self.assertEqual(
            first, ["2030-01-01: Stopped at the draught column", "Berths are on port 7040"]
        )
        self.assertEqual(later, [[], [], []])

    def test_the_next_conversation_opens_where_the_last_one_there_stopped(self):
        shop, blog = self.repository("shop"), self.repository("blog")
        self.work_in(shop / "src")
        task = {"text": "Refunds are half done", "quote": "stop here", "category": "task"}
        self.call_tool("propose", "--here", **task, this_project=True)
        context, notice = self.opening(shop)
        self.assertIn("1 proposal", notice)
        self.assertNotIn("Refunds", context)
        self.ok("review", "-i", stdin="a\n")
        self.assertIn("Open tasks:\n- Refunds are half done", self.opening(shop)[0])
        self.assertEqual(self.sent_in(blog), [])
        self.ok("expire", 1)
        self.assertEqual(self.sent_in(shop), [])

    def test_tidy_lists_an_entry_that_names_a_file_which_is_gone(self):
        top = self.repository("shop")
        (top / "src").mkdir()
        (top / "src" / "cart.py").write_text("")
        self.add_in(top, "Totals are rounded in src/cart.py")
        self.add_in(top, "Refunds are in src/refunds.py")
        self.add_in(top, "Prices come from https://example.invalid/src/prices.json")
        self.work_in(top)
        report = self.ok("tidy").out.partition("name a file")[2]
        self.assertIn("src/refunds.py", report)
        self.assertNotRegex(report, "cart|prices")
