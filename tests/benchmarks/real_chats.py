"""The proposer on text that nobody wrote for it: junk, search, and what reaches a model.

    python3 -m tests.benchmarks.real_chats DATA_FOLDER junk [--part tune] [--print]
    python3 -m tests.benchmarks.real_chats DATA_FOLDER search [--part tune]
    python3 -m tests.benchmarks.real_chats DATA_FOLDER evidence -- --events --command CMD

DATA_FOLDER holds longmemeval.json.xz (LongMemEval-S, by Wu et al., MIT), whose chats include real
ShareGPT ones, and project.json (prompts from edobry/minsky, MIT). Both stay outside this project.
Every second question, ShareGPT chat and project conversation is "unseen": never tune on those.
"""

import argparse
import json
import lzma
import re
import sqlite3
import sys
import tempfile
import zlib
from datetime import datetime
from pathlib import Path
from statistics import mean

from qwen_propose import GRAMMAR
from tests.proposer import exports
from tests.proposer.support import run
from tests.support import store

PARTS = ("tune", "unseen")


def chats_of(question):
    """Each chat's id, with its time and its turns."""
    keys = ("haystack_session_ids", "haystack_dates", "haystack_sessions")
    return {
        name: (datetime.strptime(date, "%Y/%m/%d (%a) %H:%M").isoformat(), turns)
        for name, date, turns in zip(*map(question.get, keys))
    }


def export_of(chats):
    return [
        {
            "uuid": name,
            "chat_messages": [
                {"sender": turn["role"], "text": turn["content"], "created_at": said_at}
                for turn in turns
            ],
        }
        for name, (said_at, turns) in chats.items()
    ]


def own_turns(chats):
    return sum(turn["role"] == "user" for _, turns in chats.values() for turn in turns)


def evidence_of(question):
    turns = (turn for chat in question["haystack_sessions"] for turn in chat)
    return [turn["content"].strip() for turn in turns if turn.get("has_answer")]


def bm25(chats, question):
    """The ten best turns by SQLite's FTS5, with stemming and the proposer's stop words."""
    index = sqlite3.connect(":memory:")
    index.execute("CREATE VIRTUAL TABLE turns USING fts5(text, tokenize = porter)")
    rows = [[turn["content"].strip()] for _, turns in chats.values() for turn in turns]
    index.executemany("INSERT INTO turns VALUES (?)", rows)
    words = sorted(set(re.findall(r"\w+", question.lower())) - GRAMMAR)
    query = "SELECT text FROM turns WHERE turns MATCH ? ORDER BY rank LIMIT 10"
    return [text for (text,) in index.execute(query, [" OR ".join(f'"{w}"' for w in words)])]


def by_search(chats, question):
    hits = run("-", "--json", f"--search={question}", stdin=export_of(chats)).items
    return [hit["text"] for hit in hits]


def report_recall(name, found):
    """`found` has, for each question, whether each of its evidence turns was found."""
    turns = [hit for hits in found for hit in hits]
    print(
        f"{name}: {mean(map(mean, found)):.1%} of a question's evidence, over {len(found)}"
        f" questions; {sum(turns)} of {len(turns)} turns ({mean(turns):.1%})"
    )


def search(questions, options):
    for name, method in (("--search", by_search), ("FTS5 BM25", bm25)):
        found = []
        for question in questions[options.half :: 2]:
            best = method(chats_of(question), question["question"])
            found.append([turn in best for turn in evidence_of(question)])
        report_recall(name, found)


def junk(questions, options):
    chats = {
        name: chat
        for question in questions
        for name, chat in chats_of(question).items()
        if name.startswith("sharegpt")
        and zlib.crc32(name.rpartition("_")[0].encode()) % 2 == options.half
    }
    conversations = json.loads((options.folder / "project.json").read_bytes())["conversations"]
    records = [
        exports.claude_code_record(turn["prompt"], sessionId=f"s{number}")
        for number, turns in enumerate(conversations[options.half :: 2])
        for turn in turns
    ]
    for name, content, turns in (
        ("ShareGPT turns", export_of(chats), own_turns(chats)),
        ("prompts in an agent's log", exports.json_lines(*records), len(records)),
    ):
        items = run("--no-model", "-", stdin=content).items
        print(f"{len(items)} proposals from {turns} {name}: {100 * len(items) / turns:.1f} in 100")
        for item in items if options.print else ():
            print(f"  {item['kind'][0]} {item['text']}")


def memstore(folder, *arguments, stdin=""):
    result = store.run("--db", Path(folder, "memstore.db"), *arguments, stdin=stdin)
    if result.status:
        sys.exit(result.err)
    return result.out


def evidence(questions, options):
    """The chats of all the questions go into one store, so each is noise to the others."""
    questions, chats = questions[options.half :: 2][: options.questions], {}
    for question in questions:
        own = chats_of(question)
        others = [name for name in own if name not in question["answer_session_ids"]]
        for name in question["answer_session_ids"] + others[: options.other_chats]:
            chats[name] = own[name]
    chats = dict(sorted(chats.items(), key=lambda chat: chat[1][0]))
    result = run("-", *options.arguments, stdin=export_of(chats))
    items, turns = result.items, own_turns(chats)
    lasting = sum(item["category"] != "journal" for item in items)
    print(result.stderr, end="")
    print(f"{100 * len(items) / turns:.0f} proposals in 100 turns")
    print(f"{100 * lasting / turns:.0f} of those are no events")
    print(f"{mean(item['origin'] == 'stated' for item in items):.0%} are stated")
    quotes = {item["text"]: item["quote"] for item in items}
    sent = {"inject": [], "FTS5 BM25": []}
    with tempfile.TemporaryDirectory() as folder:
        memstore(folder, "propose", "-", stdin=json.dumps(items))
        memstore(folder, "approve", *range(1, len(items) + 1))
        for question in questions:
            text = memstore(folder, "inject", "--related", question["question"], "--limit=10")
            sent["inject"].append(([quotes[each] for each in quotes if each in text], len(text)))
            best = bm25(chats, question["question"])
            sent["FTS5 BM25"].append((best, sum(map(len, best))))
    for name, answers in sent.items():
        found = [
            [any(piece in turn for piece in pieces) for turn in evidence_of(question)]
            for question, (pieces, _) in zip(questions, answers)
        ]
        report_recall(name, found)
        print(f"  {mean(size for _, size in answers):,.0f} characters a question")


def main():
    measures = {each.__name__: each for each in (junk, search, evidence)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("measure", choices=measures)
    parser.add_argument("arguments", nargs="*", help="for the proposer, after --")
    parser.add_argument("--part", choices=PARTS, default="unseen")
    parser.add_argument("--print", action="store_true", help="list the proposals, to label them")
    parser.add_argument("--questions", type=int, default=24)
    parser.add_argument("--other-chats", type=int, default=2, help="for each question")
    options = parser.parse_args()
    options.half = PARTS.index(options.part)
    with lzma.open(options.folder / "longmemeval.json.xz") as file:
        measures[options.measure](json.load(file), options)


if __name__ == "__main__":
    main()
