"""What every run shares: paths, streams, exit statuses, locks."""

import contextlib
import itertools
import json
import os
import re
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import unittest
from pathlib import Path

import memstore
from tests.support.assistants import split_answer, start_event
from tests.support.store import (
    ROOT,
    StoreTest,
    needs_posix,
    on_windows,
    proposal,
    run,
)


class Arguments(StoreTest):
    def test_the_database_is_the_first_that_is_named(self):
        def path_used(*flags):
            banner = run(*flags, "list").err.splitlines()[0]
            self.assertRegex(banner, r"^memstore 2\.0\.0 \(\d{4}-\d\d-\d\d\) ")
            return Path(banner.split(") ")[1]).relative_to(self.folder).as_posix()

        self.assertEqual(path_used(), "memstore/memstore.db")
        os.environ["MEMDIR"] = "~/dir"
        self.assertEqual(path_used(), "dir/memstore.db")
        os.environ["MEMSTORE_DB"] = "~/variable.db"
        self.assertEqual(path_used(), "variable.db")
        odd = "a/b/what#%41 é.db" if on_windows else "a/b/what?#%41 é.db"
        self.assertEqual(path_used(f"--db=~/{odd}"), odd)
        made = [self.folder / "a", *(self.folder / "a").rglob("*")]
        self.assertEqual(len(made), 3)
        self.assert_private(*made)

    def test_flags_stand_anywhere_and_text_follows_two_dashes(self):
        result = run("add", "--db", self.db, "-q", "--", "a", "b", "--json", "-q")
        self.assertEqual(result, (0, "", ""))
        self.refused("quot", "add", "a", "--share", "b")
        self.ok("add", "-5", "degrees", "- is cold")
        self.assertEqual(
            self.ok("inject", "-q"), (0, "- -5 degrees - is cold\n- a b --json -q\n", "")
        )

    def test_bad_usage(self):
        self.refused("no command 'remember'", "remember")
        self.refused("--lim: no such option", "inject", "--lim", 3)
        self.refused("needs a value", "inject", "--limit")
        self.refused("needs a value", "forget", "--source", "--dry-run")
        self.refused("takes no value", "forget", "--expired=no")
        self.refused("whole number", "inject", "--limit", -1)
        self.refused("usage: memstore show ID", "show")
        self.refused("usage: memstore show ID", "show", 1, 2)
        self.refused("is a folder", "list", "--db", self.folder)
        self.assertFalse(self.db.exists())

    def test_short_flags_combine(self):
        self.propose("Keeps bees")
        self.assertEqual(self.ok("review", "-qi", stdin="a\n").err, "")
        self.assertEqual(self.ids("inject"), [1])
        self.refused("-qz: no such option", "review", "-qz")

    def test_a_dash_reads_the_text_from_stdin(self):
        for typed in (b"Likes tea\n", b"\xef\xbb\xbfLikes\r\ntea", "Likes tea".encode("utf-16")):
            self.ok("expire", self.json("add", "-", stdin=typed)["id"])
        self.ok("supersede", self.add("Rows"), "-", stdin="Likes tea")
        self.assertEqual(set(self.texts("list")), {"Likes tea", "Likes\ntea", "Rows"})
        self.refused("empty", "add", "-", stdin="\n")
        self.refused("not UTF-8", "add", "-", stdin=b"caf\xe9")

    def test_a_refusal_names_the_way_out(self):
        self.refused("--id 5 --id 6", "forget", 5, 6)
        self.refused("list chat-1`", "forget", "chat-1")
        for chats in (
            json.dumps([{"title": "Bees", "mapping": {}}] * 50),
            json.dumps([{"name": "Bees", "chat_messages": []}] * 50),
            json.dumps({"messages": [{"role": "user", "content": "hi"}]}),
            '{"type": "user", "sessionId": "s", "message": {}}\n' * 50,
            "User: hello",
            b"PK\x03\x04\xff",
        ):
            self.refused("qwen-propose", "propose", "-", stdin=chats)

    def test_help_and_version_touch_no_store(self):
        self.assertIn("2.0.0", self.ok("--version").out)
        for name in memstore.COMMANDS:
            self.assertIn(f"\n  {name} ", self.ok("--help").out)
            self.assertRegex(self.ok(name, "--help").out, rf"examples:\n  memstore .*{name}")
        self.assertFalse(self.db.exists())


class PrintedCommands(StoreTest):
    def printed_commands(self, *flags):
        """From each command that suggests another."""
        waiting = json.dumps([proposal("Rows")])
        for argv, stdin in (
            (["add", "No emoji", "--kind", "correction"], None),
            (["add", "Operator lives in Berlin"], None),
            (["add", "Operator lives in Hamburg"], ""),
            (["propose", "-"], waiting),
            (["hook", "--brief"], start_event()),
            *(([name], "") for name in ("review", "tidy", "annotate")),
            *((argv, "") for argv in (["add", "Rows"], ["show", 99], ["log", 99])),
        ):
            result = run(*flags, *argv, stdin=stdin or "")
            printed = "\n".join([*split_answer(result.out), result.err])
            found = re.findall(r"memstore (?:--db |[a-z]+\b)[^`\n]*", printed)
            self.assertTrue(found or stdin is None, argv)
            yield from map(shlex.split, found)

    def test_they_name_a_store_that_is_not_the_default(self):
        for variable, path in {"MEMSTORE_DB": "my work/work.db", "MEMDIR": "dir"}.items():
            os.environ.update({"MEMSTORE_DB": "", variable: str(self.folder / path)})
            named = {tuple(words[1:3]) for words in self.printed_commands()}
            (store,) = (self.folder / path.partition("/")[0]).glob("*.db")
            self.assertEqual(named, {("--db", str(store))})

    def test_one_in_the_operator_s_own_words_is_left_alone(self):
        self.add("Runs `memstore backup` nightly")
        hint = self.ok("add", "Runs `memstore backup` weekly").err
        self.assertIn("Runs `memstore backup` nightly", hint)

    def test_they_name_the_default_store_only_where_a_variable_names_another(self):
        self.assertNotIn("--db", {words[1] for words in self.printed_commands()})
        shutil.rmtree(self.folder / "memstore")
        os.environ["MEMSTORE_DB"] = str(self.db)
        commands = self.printed_commands("--db", "~/memstore/memstore.db")
        self.assertEqual({words[1] for words in commands}, {"--db"})


class Streams(StoreTest):
    def test_the_file_works_alone_in_any_locale(self):
        program = [sys.executable, "-I", shutil.copy(ROOT / "memstore.py", self.folder)]
        self.assertEqual(self.run_process("add", "绿茶", program=program, env={}).status, 0)
        ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        self.assertEqual(
            self.run_process("inject", "绿茶", program=program, env=ascii_only).out, "- 绿茶\n"
        )

    @needs_posix
    def test_a_closed_stdin_is_an_empty_one(self):
        self.propose("Keeps bees")
        for argv in (["mcp"], ["review", "-i"], ["inject", "-"]):
            result = self.run_process("-q", *argv, preexec_fn=lambda: os.close(0))
            self.assertEqual((result.status, result.err), (0, ""))

    def test_a_closed_pipe_ends_the_run_silently(self):
        self.load(*(f"{n} " + "x" * 1000 for n in range(200)))
        process = self.spawn("-q", "inject")
        process.stdout.close()
        self.assertEqual((process.stderr.read(), process.wait()), (b"", 0))

    @unittest.skipUnless(os.path.exists("/dev/full"), "needs a device that is always full")
    def test_output_that_cannot_be_written_is_an_error(self):
        self.add("Keeps bees")
        with open("/dev/full", "w") as full:
            result = self.run_process("-q", "inject", stdout=full)
        self.assertEqual((result.status, len(result.err.splitlines())), (2, 1))

    @needs_posix
    def test_colour_only_on_a_terminal_which_shows_what_it_can(self):
        self.add("绿茶")
        self.assertNotIn("\x1b", self.ok("list").out)
        for no_colour in ("", "1"):
            screen, terminal = os.openpty()
            environment = {"NO_COLOR": no_colour, "PYTHONIOENCODING": "ascii"}
            self.assertEqual(self.run_process("list", stdout=terminal, env=environment).status, 0)
            shown = os.read(screen, 999)
            self.assertEqual((b"\x1b[" in shown, b"??" in shown), (not no_colour, True))
            os.close(screen)
            os.close(terminal)

    def test_inject_loads_nothing_heavy(self):
        self.add("Keeps bees")
        script = "import sys, memstore; memstore.main(); print(*sys.modules)"
        argv = ["--db", self.db, "-q", "inject", "--related", "bees"]
        output = subprocess.check_output(
            [sys.executable, "-S", "-c", script, *argv], cwd=ROOT, text=True
        )
        self.assertIn("- Keeps bees", output)
        heavy = set("argparse hashlib json pathlib shutil socket typing unicodedata".split())
        self.assertEqual(heavy.intersection(output.split()), set())


class Locks(StoreTest):
    def test_twenty_first_writers_at_once_lose_nothing(self):
        writers = [self.spawn("-q", "add", n) for n in range(20)]
        self.assertEqual([writer.communicate()[1] for writer in writers], [b""] * 20)
        self.assertEqual(self.ids("list"), list(range(1, 21)))

    @needs_posix
    def test_ctrl_c_ends_a_wait_for_the_lock(self):
        self.add("Keeps bees")
        with contextlib.closing(sqlite3.connect(self.db, isolation_level=None)) as other:
            other.execute("BEGIN EXCLUSIVE")
            waiting = self.spawn("add", "Likes tea")
            waiting.stderr.readline()
            waiting.send_signal(signal.SIGINT)
            self.assertEqual((waiting.wait(30), waiting.stderr.read()), (130, b""))

    def lock_samples(self, *argv):
        """An x or a dot for every few calls of a run: whether a writer would have had to wait."""
        samples, calls = [], itertools.count()

        def sample(*_):
            if next(calls) % 50 == 0:
                try:
                    writer.executescript("BEGIN EXCLUSIVE; ROLLBACK")
                    samples.append(".")
                except sqlite3.OperationalError:
                    samples.append("x")

        with contextlib.closing(sqlite3.connect(self.db, timeout=0)) as writer:
            tracer = sys.gettrace()
            sys.settrace(sample)
            try:
                self.ok(*argv)
            finally:
                sys.settrace(tracer)
        return "".join(samples)

    def test_slow_readers_hold_no_lock_through_their_work(self):
        self.load(*(f"Keeps bees in hive {n} beside the orchard wall" for n in range(100)))
        self.propose(*(f"Keeps wasps in hive {n} beside the orchard wall" for n in range(100)))
        (self.db.parent / "sensitive.txt").write_text("heron")
        for line in ("review", "tidy", "annotate", "check", "list bees", "list --sensitive"):
            with self.subTest(line):
                samples = self.lock_samples(*line.split())
                self.assertLess(max(map(len, samples.split("."))), len(samples) / 4)
