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

from tests import home_variables
from tests.support import store as support
from tests.support.assistants import make_repository, prompt_event, start_event, tool_event
from tests.support.embedding_server import EmbeddingServer
from tests.support.store import hook_event, proposal, tool_call

START = datetime(2026, 3, 1, tzinfo=timezone.utc)
HOOK = "-q hook --no-sensitive --here --once --brief --focus --decide --hold --backup"
NOON = "2030-01-01T12:00:00Z"
PROPOSALS = [
    proposal("Drinks tea", quote="I drink tea", source_id="chat:1", said_at="2026-01-05"),
    proposal("Has asthma", source_id="chat:1", category="profile"),
    proposal("Likes opera", source_id="chat:2", origin="stated", importance=1),
    proposal("Keeps bees", source_id="chat:2", valid_from="2025-01-01", valid_until=NOON),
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
    "cues": json.dumps({"id": 16, "cues": ["boat", "river"], "sensitive": False}),
    "suggest": tool_call("propose", text="Hums", quote="I hum", category="profile"),
    "hamburg": json.dumps(
        proposal("Operator lives in Hamburg", source_id="chat-9@0123abcd", said_at="2025-05-01")
    ),
    "queue": "```json\n"
    + json.dumps({"items": [proposal("Fishes"), proposal("Knits"), proposal("Sews", cues="a b")]})
    + "\n```",
    "keys": "k\n3\nr\nu\ns\na\n",
    "opening": start_event("two"),
    "question": prompt_event("set up a new python project with uv", "two"),
    "commit": tool_event("Bash", "two", command="cd src && git commit -m x"),
    "migration": tool_event("Write", "two", file_path="db/2026/add.sql"),
    "subagent": json.dumps(
        {"hook_event_name": "SubagentStart", "session_id": "two", "agent_id": "a"}
    ),
    "compaction": start_event("two", source="compact"),
    "remember": prompt_event("remember here: never force-push to main", "two"),
    "python": tool_call("recall", query="python"),
    "update": tool_call("propose", text="Operator prefers pip", quote="pip", replaces="prefers uv"),
    "tied": tool_call(
        "propose", text="Sign tags", quote="sign", on_command="git tag", this_project=True
    ),
}
# A line is a call, an hour after the one before. "< NAME" gives it one of INPUTS on stdin. Each
# paragraph starts with a new store, and only the second runs in a repository. The last two are
# for the answers that have changed since.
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
--json approve 11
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
--json edit 7 --share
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
--json supersede 4 Is in Porto --category travel --scope trip --from 2026-03-02 --until 30d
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
--json add 'Has gout' --category task --until 1y
--json edit 29 --share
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

add 'Operator prefers uv' --cues 'python, install, package, venv'
add 'Ask before adding a dependency' --kind correction
inject --related 'set up a new python project'
add 'Operator lives in Berlin' --from 2020-01-01
-q propose - < hamburg
review
approve 4 --replaces 3
list lives --true-on 2024-06-01
forget --source chat-9
propose - < hamburg
HOOK < opening
HOOK < question
HOOK < compaction
add 'Run the linter first' --here --on-command 'git commit, git push'
add 'Give every migration a down step' --here --on-path 'db/**/*.sql'
-q add 'Stopped at the parser' --here --category handoff
--json add 'Stopped at the cache' --here --category handoff
add 'Operator has a nut allergy' --share
add 'The report is due' --category task
expire 'the report'
expire operator
inject --here --why
inject --brief --here --no-sensitive --limit 20
--json inject --related --wrap -- python
HOOK < commit
HOOK < commit
HOOK < migration
HOOK < remember
mcp --here --no-sensitive --no-corrections < python
mcp --here < update
mcp --here < tied
--json review --here
--json approve 12
--json reject 11-13
--json scopes
--json list --here --before 2027-01-01
--json edit 9 --no-share
--json annotate
--json annotate --sensitive --limit 1
--json propose - < queue
review -i < keys
--json list --status approved --since 2026-03-02T12:00Z
--json forget --here --dry-run
forget --scope garden
--json setup claude-code --scope home --exclusive --dry-run
--json setup claude-code --remove
--json sync FOLDER/shared
--json sync FOLDER/shared
-q backup FOLDER/moving.db
--db FOLDER/elsewhere/memstore.db restore FOLDER/moving.db
backup --give-up FOLDER/gone
--json forget --here --yes

add 'Lives in Bon' --quote 'I live in Bonn'
--json edit 1 --text 'Lives in Bonn'
--json list --status superseded
--json list --as-of 2026-03-01T00:30Z
forget --id 1
inject Bonn

-q propose - < hamburg
--json approve 1 --text 'Operator lives in Altona'
--json list --status rejected
--json add Rows --until 2026-04-01
add Always run pytest with -q
forget --source Chat-9@0123abcd
-q add Has asthma
hook < prompt
mcp < recall
-q add 'Lint first' --on-command 'git commit'
HOOK < subagent
hook --no-sensitive --brief --hold --limit 0 < opening
mcp --no-sensitive --no-corrections < recall
-q sync FOLDER/shared
--json --db FOLDER/laptop.db sync FOLDER/shared
""".replace("HOOK", HOOK)


def answers(program, calls):
    """Each call with the program's exit status and stdout, under a fixed clock."""
    server, former_folder = EmbeddingServer(), os.getcwd()
    with tempfile.TemporaryDirectory() as name, mock.patch.object(support, "memstore", program):
        folder = Path(name).resolve()
        places = {"FOLDER": str(folder), "SERVER": server.url}
        (folder / "ruined.db").write_text("ruined" * 999)
        (folder / "shared").mkdir()
        os.chdir(make_repository(folder / "garden") if calls[0]["part"] == 2 else folder)
        try:
            with mock.patch.dict(os.environ, home_variables(folder / "home")):
                return [answer(program, call, hour, places) for hour, call in enumerate(calls)]
        finally:
            os.chdir(former_folder)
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
    out = re.sub(r"\b(keep|drop) [a-z]\d[a-z]{2}\b", r"\1 CODE", out)
    if out.startswith(("[", "{")):
        return {**call, "status": status, "json": json.loads(out)}
    return {**call, "status": status, "text": out}


def load_program(path):
    spec = importlib.util.spec_from_file_location("released", path)
    program = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(program)
    return program


def record(program):
    for part, paragraph in enumerate(SCRIPT.strip().split("\n\n"), 1):
        lines = (line.partition(" < ") for line in paragraph.splitlines())
        calls = [
            {"part": part, "line": line, "stdin": INPUTS[name] if name else ""}
            for line, _, name in lines
        ]
        for call in answers(program, calls):
            print(json.dumps(call))


if __name__ == "__main__":
    record(load_program(sys.argv[1]))
