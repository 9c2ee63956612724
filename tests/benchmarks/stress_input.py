"""Outsize input to each reader, past its limit and within it, under caps on memory and time."""

import json
from pathlib import Path
from typing import NamedTuple

import memstore
from tests.benchmarks import stress_support
from tests.benchmarks.stress_support import (
    expect,
    finish,
    fresh_copy,
    furnish_home,
    is_sound,
    limited,
    prepare,
    processor_seconds,
    state,
)
from tests.support.machines import KEY

MEGABYTES, SECONDS = 400, 10
STDIN, SYNC_FILE, RECORD = "input", "shared/memstore-other.jsonl", "memstore.db.sent"
SETTINGS = "home/.claude.json"
EVENT = b'{"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": "tea"'
PROPOSAL = b'{"text": "Keeps bees", "quote": "my bees", "cues": '
SECTION = b'{"text": "Rules:\\n- one", "quote": "'
ENTRY = b'{"quote": "q", "created": "2026-01-01T00:00:00Z", "status": "approved", "text": "'
HOOK, ANNOTATE, SYNC = " ".join(stress_support.HOOK), "annotate -", f"sync shared --key {KEY}"
SETUP = "setup claude-code"
TOOL = b'{"hook_event_name": "PreToolUse", "session_id": "one", "tool_name": "%s", "tool_input": '
# Each of these would take a matcher that backtracks, or writes out every choice, for ever.
ODD_GLOBS = ("**/" * 40 + "b", "*a" * 60 + "b", "*[a]" * 40 + "b", "{a,b}" * 35, "{[" * 80)


class Input(NamedTuple):
    """A filling that is repeated up to a size, between a start and an end."""

    filling: bytes
    megabytes: float
    start: bytes = b""
    end: bytes = b""
    has_checksum: bool = False

    def write(self, path):
        body = self.filling * int(self.megabytes * 2**20 / len(self.filling))
        with path.open("wb") as file:
            if self.has_checksum:
                file.write(sync_header(memstore.digest(self.start + body + self.end).hex()))
            file.writelines((self.start, body, self.end))


def sync_header(checksum):
    return (
        json.dumps({"memstore_sync": 3, "checksum": checksum, "signature": "0" * 64}).encode()
        + b"\n"
    )


def forged(*parts):
    """With a right checksum and a wrong signature, as only a stranger's file has."""
    return Input(*parts, has_checksum=True)


def tool_case(label, filling, tool=b"Bash", start=b"", argument=b"command"):
    return (
        label,
        Input(filling, 1, TOOL % tool + b'{"%s": "' % argument + start, b'"}}'),
        STDIN,
        HOOK,
        0,
    )


# What it is, where it goes, the command that reads it, and the exit status that must follow.
CASES = (
    ("a file", Input(b" ", 300), STDIN, f"propose {STDIN}", 2),
    ("proposals on stdin", Input(b" ", 300), STDIN, "propose -", 2),
    ("deep nesting", Input(b"[", 50), STDIN, f"propose {STDIN}", 2),
    ("a section", Input(b"a\\n", 0.018, SECTION, b'"}'), STDIN, "propose -", 0),
    ("a prompt", Input(b"a b ", 300), STDIN, "inject --related -", 0),
    ("an MCP line", Input(b"x", 300), STDIN, "mcp", 0),
    ("a blank event", Input(b" ", 300), STDIN, "hook", 1),
    ("a nested event", Input(b"[", 50), STDIN, HOOK, 1),
    ("an event's prompt", Input(b"tea ", 50, EVENT[:-1], b'"}'), STDIN, HOOK, 0),
    ("an event's id", Input(b"x", 50, EVENT + b', "conversation_id": "', b'"}'), STDIN, HOOK, 0),
    ("an event's folder", Input(b"/x", 1, EVENT + b', "cwd": "', b'"}'), STDIN, HOOK, 0),
    ("a keep", Input(b" b2cd", 1, EVENT[:-4] + b"keep", b'"}'), STDIN, HOOK, 0),
    ("a remember", Input(b" tea", 50, EVENT[:-4] + b"remember:", b'"}'), STDIN, HOOK, 0),
    tool_case("a command of one word", b"x"),
    tool_case("a command of many words", b" x", start=b"git"),
    tool_case("many commands", b"git x;"),
    tool_case("a command of open brackets", b"$("),
    tool_case("a command of quotes", b"'\\\""),
    tool_case("a command of backslashes", b"\\\\"),
    tool_case("a command of assignments", b"A=b "),
    tool_case("a command of comments", b"#\\n"),
    tool_case("a command of here-documents", b"<<a "),
    tool_case("a command of unended here-documents", b"<<a\\n"),
    tool_case("a long name", b"a", b"Write", argument=b"file_path"),
    tool_case("a deep path", b"a/", b"Write", argument=b"file_path"),
    tool_case("a patch", b"*** Add File: a/a.sql\\n", b"apply_patch"),
    ("many events", Input(b"{}", 50), STDIN, HOOK, 1),
    ("a reply", Input(b"x", 300), STDIN, ANNOTATE, 2),
    ("a reply of open braces", Input(b"{", 3.9), STDIN, ANNOTATE, 2),
    ("a reply of empty objects", Input(b"{}", 3.9), STDIN, ANNOTATE, 2),
    ("a reply of nested lists", Input(b"[", 3.9, b'{"cues": ', b"}"), STDIN, ANNOTATE, 2),
    ("a reply of blank lines", Input(b"\n", 3.9, b"x", b"x"), STDIN, ANNOTATE, 2),
    ("a reply of open thoughts", Input(b"<think>", 3.9), STDIN, ANNOTATE, 2),
    ("a reply of escapes", Input(b"\x1b[1D\x1b[K\n\x1b]0", 3.9), STDIN, ANNOTATE, 2),
    ("a reply that loops", Input(b"1: cup, pot, leaf\n", 3.9), STDIN, ANNOTATE, 0),
    ("a reply's cues", Input(b"cup,", 3.9, b'{"id": 1, "cues": "', b'"}'), STDIN, ANNOTATE, 0),
    ("cues in a string", Input(b"hive,", 50, PROPOSAL + b'"', b'"}'), STDIN, "propose -", 0),
    ("cues in a list", Input(b'"hive",', 10, PROPOSAL + b"[", b'"x"]}'), STDIN, "propose -", 0),
    ("one cue", Input("\u0301".encode(), 50, PROPOSAL + b'"a', b'"}'), STDIN, "propose -", 0),
    ("a statement", Input(b"word ", 300), STDIN, "add -", 2),
    ("a statement", Input(b"word ", 50), STDIN, "add -", 2),
    ("a statement of many lines", Input("é\n".encode(), 50), STDIN, "add -", 2),
    ("a stranger's file", Input(b"x", 300), SYNC_FILE, SYNC, 1),
    ("a damaged sync file", Input(b"x", 300, sync_header("0" * 32)), SYNC_FILE, SYNC, 1),
    ("a sync file of empty lines", forged(b"\n", 50), SYNC_FILE, SYNC, 1),
    ("a nested sync file", forged(b"[", 50), SYNC_FILE, SYNC, 1),
    ("a synced statement", forged(b"word ", 20, ENTRY, b'"}\n'), SYNC_FILE, SYNC, 1),
    (
        "synced cues",
        forged(b"hive\\n", 20, ENTRY + b'Bees", "cues": "', b'"}\n'),
        SYNC_FILE,
        SYNC,
        1,
    ),
    ("a sync file to restore", forged(b"\n", 50), SYNC_FILE, f"restore {SYNC_FILE}", 2),
    ("blank settings", Input(b" ", 300), SETTINGS, SETUP, 2),
    ("nested settings", Input(b'{"a":', 50), SETTINGS, SETUP, 2),
    ("many settings", Input(b"{}", 50), SETTINGS, SETUP, 2),
    ("valid settings", Input(b'"%s",' % (b"x" * 99), 20, b'{"a": [', b"1]}"), SETTINGS, SETUP, 0),
    ("a record", Input(b"1700000000 hook 1f 1 1,2\n", 300), RECORD, HOOK, 0),
    ("a record", Input(b"1700000000 hook 1f 1 1,2\n", 300), RECORD, "log --sent", 0),
    ("a record without lines", Input(b"1", 300), RECORD, "inject --brief --record", 0),
    ("a record of one sending", Input(b"1,", 1.9, b"1 hook 1f 1 ", b"2\n"), RECORD, "show 1", 0),
    ("a record of one sending", Input(b"1,", 1.9, b"1 hook 1f 1 ", b"2\n"), RECORD, "tidy", 0),
)


def build_origin(folder):
    """It has forgotten something, so that sync also searches the folder for that."""
    db = folder / "memstore.db"
    for argv in (["add", "Drinks tea"], ["add", "Regrets this"], ["forget", "--id", 2]):
        prepare(db, *argv)
    for number, glob in enumerate(ODD_GLOBS):
        ties = "--on-path", glob, "--on-command", "git commit"
        prepare(db, "add", f"Heed rule {number}", "--kind", "correction", *ties)
    (folder / "shared").mkdir()
    (folder / STDIN).write_bytes(EVENT + b"}")
    return folder


def read_under_caps(db, arguments):
    """The time is the processor's, which other work on the machine does not lengthen."""
    began, caps = processor_seconds(), limited(AS=MEGABYTES << 20, CPU=SECONDS)
    with Path(db.parent, STDIN).open("rb") as stdin:
        result = finish(db, *arguments.split(), stdin=stdin, cwd=db.parent, preexec_fn=caps)
    return result, processor_seconds() - began


def outsize_case(db, label, given, place, arguments, expected):
    furnish_home(db.parent / "home")
    given.write(db.parent / place)
    before, what = state(db), f"{label} of {given.megabytes:g} MB to {arguments.split()[0]}"
    (status, _, message), seconds = read_under_caps(db, arguments)
    print(f"  {what}: exit {status} in {seconds:.1f} s", flush=True)
    is_calm = len(message) < 1000 and "memory" not in message and "unexpected" not in message
    expect(status == expected and is_calm, f"{what}: exit {status}: {message[:200].strip()}")
    expect(is_sound(db) and (not status or state(db) == before), f"{what} harms the store")
    expect(db.stat().st_size < 2**20, f"{what} swells the store")


def outsize_input(folder):
    origin = build_origin(folder / "origin")
    print(f"{len(CASES)} outsize inputs, under {MEGABYTES} MB and {SECONDS} s:")
    for case in CASES:
        outsize_case(fresh_copy(origin, folder / "victim"), *case)
