"""Writes the files that freeze today's formats. Run it for a format that is not yet released:

python3 -m tests.support.freezing
"""

import json
import os
import shlex
import shutil
import tempfile
import zlib
from datetime import datetime, timedelta, timezone
from pathlib import Path
from unittest import mock

import memstore
from tests.support.assistants import make_repository, prompt_event, start_event, tool_event
from tests.support.embedding_server import EmbeddingServer
from tests.support.formats import FORMATS, OWN_SERVER, dump, frozen_store
from tests.support.released_calls import HOOK
from tests.support.store import proposal, run, tool_call

START = datetime(2026, 4, 1, 9, 30, tzinfo=timezone.utc)
# Between them, the wordings and entries that it leaves must use every column.
PROPOSALS = [
    proposal("Drinks 绿茶", quote="Tea,\nplease", source_id="chat-3", said_at="2026-02-01"),
    proposal("Likes opera", source_id="chat-3", importance=1),
    proposal("Plays the tuba", source_id="chat-4"),
    proposal("Whistles", source_id="chat-5"),
]
# A line is a call, half an hour after the one before. "#WORD" is the id of the entry with it.
SCRIPT = """
add 'Operator runs Debian 12' --cues 'apt, kernel' --category profile --from 2026-01-01 --until 9y
edit #Debian --text 'Operator runs Debian 13'
add 'Use the queue:\\n- retry twice' --here --on-command 'git commit' --on-path 'src/**/*.py'
add 'Answer briefly' --kind correction --importance 3
add 'Has a nut allergy' --share
add 'Stopped at the parser' --here --category handoff --until 9y
add 'Stopped at the cache' --here --category handoff
propose - < proposals
approve #Drinks
edit #Drinks --scope café
reject #opera
forget --source chat-4
forget --source chat-5 --status proposed
add 'Plays darts'
forget --id #darts
unblock --text 'Plays darts'
mcp < update
embed --url SERVER --model test
HOOK < start
HOOK < question
HOOK < commit
HOOK < remember
HOOK < keep
expire #briefly
HOOK < question
HOOK < fork
mcp < recall
inject --record Debian
backup
sync FOLDER/shared
"""
QUESTIONS = (
    "list",
    "log",
    "log --sent",
    "inject --scope shop --scope café --no-sensitive",
    "list --as-of 2026-04-01T10:15Z",
    "list --true-on 2026-03-01",
)
SENTENCES = (
    "Operator's wi-fi runs node.js 6.10 and C++ in Zürich",
    "Ich trinke 绿茶 и кофе with my daughter",
)


def terms_sum():
    """It changes when any entry would be given other terms in the index."""
    words = [*memstore.TOPICS.split(), *memstore.IRREGULAR_FORMS.split(), *SENTENCES]
    entries = (memstore.Entry(text=text, cues=text) for text in words)
    return zlib.crc32("".join(map(memstore.index_terms, entries)).encode())


class Story:
    """The calls that bring a store to have every field, and its record every kind of line."""

    def __init__(self, db, places):
        self.db = db
        self.places = places
        self.moment = START
        self.last_answer = ""

    def run(self, *argv, stdin="", status=0):
        with mock.patch.object(memstore, "clock", lambda: self.moment):
            result = run("--db", self.db, *argv, stdin=stdin)
        if result.status != status:
            raise SystemExit(f"{argv}: {result}")
        return result.out

    def json(self, *argv):
        return json.loads(self.run("--json", *argv))

    def stdin(self, name):
        code = self.last_answer.partition("keep ")[2][:4]
        return {
            "": "",
            "proposals": json.dumps(PROPOSALS),
            "update": tool_call("propose", text="Runs Fedora", quote="so", replaces="Debian 13"),
            "recall": tool_call("recall", query="Debian"),
            "start": start_event(),
            "fork": start_event("two", source="fork"),
            "question": prompt_event("which Debian 13 kernel does the operator run"),
            "commit": tool_event("Bash", command="git commit"),
            "remember": prompt_event("remember: never amend commits"),
            "keep": prompt_event(f"keep {code}"),
        }[name]

    def word(self, word):
        if word.startswith("#"):
            return self.json("list", word[1:])[-1]["id"]
        for name, place in self.places.items():
            word = word.replace(name, place)
        return word.replace("\\n", "\n")

    def tell(self):
        for line in SCRIPT.replace("HOOK", HOOK).strip().splitlines():
            line, _, name = line.partition(" < ")
            self.moment += timedelta(minutes=30)
            argv = list(map(self.word, shlex.split(line)))
            self.last_answer = self.run(*argv, stdin=self.stdin(name))
        # A snapshot that can't be scrubbed keeps the scrub owed, and the passing blocks with it.
        Path(f"{self.db}.snapshots", "ruined.db").write_text("ruined" * 999)
        self.run("forget", "--id", self.json("add", "Juggles")["id"], "--no-block", status=2)


def freeze(folder, server):
    db, name = frozen_store("3-laptop", folder / "memstore.db"), memstore.STORE_FORMAT
    (folder / "shared").mkdir()
    os.chdir(make_repository(folder / "shop", "git@example.com:team/shop.git", "fix-cache"))
    story = Story(db, {"FOLDER": str(folder), "SERVER": server.url})
    story.tell()
    answers = (
        f'"{call}": [\n  '
        + ",\n  ".join(json.dumps(row, ensure_ascii=False) for row in story.json(*call.split()))
        + "]"
        for call in QUESTIONS
    )
    heading = f"-- A store of format {name}, as version {memstore.__version__} wrote it."
    script = dump(db).replace(server.url, OWN_SERVER)
    texts = {
        "sql": f"{heading} Never edit it: later versions must open it.\n{script}",
        "json": "{" + ",\n".join(answers) + "}\n",
        "terms": f"{terms_sum()}\n",
    }
    for suffix, text in texts.items():
        (FORMATS / f"{name}.{suffix}").write_text(text, encoding="utf-8")
    shutil.copyfile(f"{db}.sent", FORMATS / f"{name}.sent")
    shutil.copyfile(*(folder / "shared").iterdir(), FORMATS / f"{name}.sync")


def main():
    server = EmbeddingServer()
    server.size = 8
    with tempfile.TemporaryDirectory() as name:
        freeze(Path(name).resolve(), server)
    server.stop()


if __name__ == "__main__":
    main()
