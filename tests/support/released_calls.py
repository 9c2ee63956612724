"""Calls of a release and its answers. To record a release that is not yet in formats/:

python3 -m tests.support.released_calls PATH/memstore.py > tests/formats/calls-VERSION.jsonl
"""

import importlib.util
import json
import os
import re
import shlex
import sys
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path
from unittest import mock

from tests.support import store as support
from tests.support.embedding_server import EmbeddingServer
from tests.support.store import hook_event, proposal, tool_call

START = datetime(2026, 3, 1, tzinfo=timezone.utc)
PROPOSALS = [
    proposal("Drinks tea", quote="I drink tea", source_id="chat:1", said_at="2026-01-05"),
    proposal("Has asthma", source_id="chat:1", category="profile"),
    proposal("Likes opera", source_id="chat:2", origin="stated", importance=1),
    proposal("Keeps bees", source_id="chat:2", valid_from="2025-01-01", valid_until="2030-01-01"),
    proposal("No puns", source_id="chat:3", kind="correction", scope="work"),
    proposal("Rows on sundays", source_id="log"),
    proposal("Uses Emacs", source_id="log"),
    proposal("Plays chess", source_id="club"),
    proposal("Plays golf", source_id="club"),
    proposal("Brews mead"),
]
INITIALIZE = {"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18"}}
INPUTS = {
    "proposals": json.dumps(PROPOSALS),
    "invalid": json.dumps([proposal("Sings"), {"text": "No quote"}]),
    "prose": "not JSON",
    "request": "which tea shall I buy",
    "start": hook_event(),
    "prompt": hook_event("which tea helps with asthma"),
    "stop": json.dumps({"hook_event_name": "Stop"}),
    "initialize": json.dumps({"jsonrpc": "2.0", **INITIALIZE}) + "\n",
    "unknown": json.dumps({"jsonrpc": "2.0", "id": 1, "method": "none"}) + "\n",
    "recall": tool_call("recall", query="tea asthma", limit=3),
    "session": json.dumps({"hook_event_name": "SessionStart", "session_id": "one"}),
    "turn": json.dumps(
        {"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": "tea"}
    ),
    "cues": json.dumps({"id": 17, "cues": ["boat", "river"], "sensitive": False}),
    "suggest": tool_call("propose", text="Hums", quote="I hum", category="profile"),
}
# A line is a call, an hour after the one before. "< NAME" gives it one of INPUTS on stdin.
SCRIPT = """
--json list
forget --id 1
add Uses Vim
--json add Lives in Bonn --quote 'I live in Bonn' --source diary --importance 3 --category profile
--json add 'Answer briefly' --kind correction
--json add 'Is in Lisbon' --scope trip --from 2026-02-01 --until 30d
-q add -- --force is banned
add Uses Vim
add x --importance 9
--json propose - < proposals
propose - < proposals
--json propose - < invalid
propose - < prose
propose FOLDER/missing.json
--json review
--json review --source chat:1 --category profile
review --limit 1
review -i
--json review --interactive
--json approve 6-7
--json approve 7 --importance 3
--json approve 11 --text 'Rows on Sundays at dawn'
--json approve 12 --replaces 1
--json reject 8
--json reject --all --source club
approve --all --source chat:2
--json approve --all
reject 2
approve 99
--json backup FOLDER/copy.db
backup FOLDER/copy.db
--json backup
inject
--json inject
inject tea bees
inject --related - < request
inject --related what can I drink --limit 1
inject --max-chars 60
inject --wrap --scope work --scope trip
inject --category profile --no-sensitive
inject --since 2026-03-01T12:00
inject nothing-like-it
inject --limit many
hook < start
hook < prompt
--json hook --no-sensitive < prompt
hook --related --limit 1 --wrap --scope work < prompt
hook --max-chars 400 --category profile --since 1y < start
hook < stop
hook < prose
mcp < initialize
mcp < unknown
mcp < recall
mcp --scope work --no-sensitive < recall
mcp < suggest
embed
--json embed --url SERVER --model test
inject --related zymurgy --limit 1
embed
--json embed --off
--json supersede 2 Lives in Oslo
--json supersede 9 Keeps wasps --quote wasps --source diary --kind fact --importance 1
--json supersede 4 Is in Porto --category travel --scope trip --from 2026-03-02 --until 2026-04-01
supersede 2 Lives in Rome
--json expire 5
expire 8
list
--json list
--json list tea
list --status superseded
list --source chat:1 --category profile
list --scope trip
list --since 2026-03-03
list --as-of 2026-03-01T12:00
list --true-on 2026-03-02
--json show 6
show 99
sources
--json sources
log 2
--json log
log 99
--json forget --source-glob 'chat:*' --before 2026-02-01 --dry-run
--json forget --id 6 --id 7
forget --source club --source log
--json forget --expired
forget --status rejected
--json forget --status rejected --yes
--json forget --id 15 --no-block
--json propose - < proposals
--json unblock --text 'Drinks tea'
--json unblock --source club
unblock --all
unblock
--json propose - < proposals
--json restore FOLDER/copy.db
restore FOLDER/missing.db
--json list
--json edit 3 --importance 3 --cues 'length, summary'
--json edit 2 --text 'Lives in Bonn, Germany'
--json edit 16 --category profile
edit 17 --importance 1
--json add 'Has gout' --category task --until 1y
--json edit 32 --share
--json inject --brief --no-sensitive --limit 5
inject --brief --record
hook --no-sensitive --once --brief --limit 20 < session
hook --no-sensitive --once < turn
--json log --sent
--json list --kind correction
--json list --sensitive
--json annotate - < cues
--json tidy
--json sync FOLDER/shared --dry-run
--json setup frobnicator
--json check
--quiet check
--json --db FOLDER/ruined.db check
--db FOLDER/ruined.db list
--version
-h
add --help
frobnicate
list --frobnicate
"""


def answers(program, calls):
    """Each call with the program's exit status and stdout, in a new store under a fixed clock."""
    server = EmbeddingServer()
    with tempfile.TemporaryDirectory() as name, mock.patch.object(support, "memstore", program):
        places = {"FOLDER": os.path.realpath(name), "SERVER": server.url}
        Path(name, "ruined.db").write_text("ruined" * 999)
        Path(name, "shared").mkdir()
        try:
            return [answer(program, call, hour, places) for hour, call in enumerate(calls)]
        finally:
            server.stop()


def answer(program, call, hour, places):
    argv = ["--db", "FOLDER/memstore.db", *shlex.split(call["line"])]
    for name, place in places.items():
        argv = [word.replace(name, place) for word in argv]
    with mock.patch.object(program, "clock", lambda: START + timedelta(hours=hour)):
        status, out, _ = support.run(*argv, stdin=call["stdin"])
    for name, place in places.items():
        # As JSON and the shells of Windows write it, too.
        for form in (json.dumps(place)[1:-1], place):
            out = out.replace(form, name)
    out = re.sub(r"FOLDER(?:\\+[\w.-]+)+", lambda path: re.sub(r"\\+", "/", path[0]), out)
    out = re.sub(r'(?<=--db )\\?"(FOLDER[^"\\]*)\\?"', r"\1", out)
    out = re.sub(r"memstore-\w+\.jsonl", "memstore-MACHINE.jsonl", out)
    if out.startswith(("[", "{")):
        return {**call, "status": status, "json": json.loads(out)}
    return {**call, "status": status, "text": out}


def record(path):
    spec = importlib.util.spec_from_file_location("released", path)
    program = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(program)
    lines = (line.partition(" < ") for line in SCRIPT.strip().splitlines())
    calls = [{"line": line, "stdin": INPUTS[name] if name else ""} for line, _, name in lines]
    for call in answers(program, calls):
        print(json.dumps(call))


if __name__ == "__main__":
    record(sys.argv[1])
