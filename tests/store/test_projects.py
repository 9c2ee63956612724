"""--here, and work that is picked up again in the same repository."""

import json
import subprocess
from pathlib import Path
from unittest import mock

from tests.support.assistants import AssistantTest, prompt_event, start_event
from tests.support.store import needs_links


class Here(AssistantTest):
    def project_of(self, folder):
        self.work_in(folder)
        return self.json("add", f"Said in {folder}", "--here")["scope"]

    def linked_folder(self, name, git_folder, common=None):
        """A worktree or, with no common folder, a submodule."""
        folder = self.folder / name
        folder.mkdir(parents=True)
        (folder / git_folder).mkdir(parents=True)
        (folder / ".git").write_bytes(f"gitdir: {git_folder}\r\n".encode())
        if common:
            (folder / git_folder / "commondir").write_text(common + "\n")
        return folder

    def test_it_is_the_nearest_repository_s_top_folder_and_starts_no_process(self):
        self.patch(mock.patch.object(subprocess, "Popen", side_effect=AssertionError))
        self.assertEqual(self.project_of(self.repository("my shop") / "src" / "deep"), "my shop")
        self.assertEqual(self.project_of(self.repository("my shop/vendor/库")), "库")

    def test_outside_a_repository_it_is_the_folder(self):
        self.assertEqual(self.project_of(self.folder / "notes" / "2026"), "2026")

    def test_a_worktree_goes_by_the_main_repository(self):
        for name, git_folder in {
            "absolute": self.repository("shop") / ".git" / "worktrees" / "a",
            "relative": Path("../shop/.git/worktrees/b"),
            "bare": Path("../shop.git/worktrees/c"),
        }.items():
            self.assertEqual(self.project_of(self.linked_folder(name, git_folder, "../..")), "shop")

    def test_a_submodule_is_its_own_project(self):
        self.repository("shop")
        self.assertEqual(
            self.project_of(self.linked_folder("shop/lib", "../.git/modules/x")), "lib"
        )

    @needs_links
    def test_a_link_to_a_repository_is_that_repository(self):
        (self.folder / "current").symlink_to(self.repository("shop"))
        self.add("Uses make", "--scope", "shop")
        event = start_event(cwd=str(self.folder / "current"))
        self.assertEqual(self.hook(event, "--here"), ["Uses make"])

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


class TwoRepositories(AssistantTest):
    def opening(self, folder, session):
        event = start_event(session, cwd=str(folder), source="startup")
        return self.ok("hook", "--here", "--once", "--brief", "--no-sensitive", stdin=event).out

    def test_the_next_conversation_opens_where_the_last_one_there_stopped(self):
        shop, blog = self.repository("shop"), self.repository("blog")
        self.work_in(shop / "src")
        task = {"text": "Refunds are half done", "quote": "stop here", "category": "task"}
        self.call_tool("propose", "--here", **task, this_project=True)
        self.work_in(self.folder)
        unapproved = self.opening(shop, "second")
        self.assertIn("1 proposal", json.loads(unapproved)["systemMessage"])
        self.assertNotIn("Refunds", unapproved)
        self.ok("review", "-i", stdin="a\n")
        self.assertIn("Open tasks:\n- Refunds are half done", self.opening(shop, "third"))
        self.assertEqual(self.opening(blog, "fourth"), "")
        self.ok("expire", 1)
        self.assertEqual(self.opening(shop, "fifth"), "")
