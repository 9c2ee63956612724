"""Public data sets, and our own requests, as stores to load and questions to ask of them."""

import hashlib
import json
import lzma
import re
from datetime import datetime
from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    """One store. `cites` maps an entry's text to evidence; a question lists what it needs."""

    proposals: list
    cites: dict
    questions: list


def read_json(folder, name):
    return json.loads((Path(folder) / name).read_text(encoding="utf-8"))


def turn_ids(cited, turns):
    """Repairs spellings such as "D8:6; D9:17", "D:11:26" and "D30:05"."""
    found = re.findall(r"D:?(\d+):(\d+)", cited if isinstance(cited, str) else " ".join(cited))
    ids = (f"D{int(chat)}:{int(turn)}" for chat, turn in found)
    return [turn_id for turn_id in dict.fromkeys(ids) if turn_id in turns]


def locomo_case(sample):
    conversation = sample["conversation"]
    chats = [chat for chat in conversation.values() if isinstance(chat, list)]
    turns = {turn["dia_id"]: turn["text"] for chat in chats for turn in chat}
    order = {turn_id: place for place, turn_id in enumerate(turns)}
    rows, cites = [], {}
    for key, speakers in sample["observation"].items():
        number = int(key.split("_")[1])
        date = conversation[f"session_{number}_date_time"]
        said_at = datetime.strptime(date, "%I:%M %p on %d %B, %Y").isoformat()
        for text, cited in (pair for pairs in speakers.values() for pair in pairs):
            ids, statement = turn_ids(cited, turns), " ".join(text.split())
            quote = "\n".join(turns[turn_id] for turn_id in ids) or statement
            item = {"text": statement, "quote": quote, "source_id": f"chat-{number}"}
            place = min((order[turn_id] for turn_id in ids), default=len(order))
            rows.append(((number, place), {**item, "said_at": said_at}))
            cites.setdefault(statement, set()).update(ids)
    cited_somewhere = set().union(*cites.values())
    questions = [
        (qa["question"], set(turn_ids(qa["evidence"], turns)) & cited_somewhere)
        for qa in sample["qa"]
        if qa["category"] <= 4
    ]
    proposals = [item for _, item in sorted(rows, key=lambda row: row[0])]
    return Case(proposals, cites, [pair for pair in questions if pair[1]])


def paired_case(pairs):
    """Each request should bring back its own fact."""
    proposals = [
        {"text": fact, "quote": fact, "source_id": f"chat-{number}"}
        for number, (_, fact) in enumerate(pairs)
    ]
    cites = {" ".join(fact.split()): {fact} for _, fact in pairs}
    return Case(proposals, cites, [(request, {fact}) for request, fact in pairs])


def locomo(folder):
    return [locomo_case(sample) for sample in read_json(folder, "locomo.json")]


def prefeval(folder):
    stores = read_json(folder, "prefeval.json")
    return [paired_case([(row["question"], row["preference"]) for row in rows]) for rows in stores]


def statement_in(turn):
    """A stand-in for a proposer that misses nothing: the start of what the turn says, not asks."""
    sentences = re.split(r"(?<=[.!?]) ", " ".join(turn.split()))
    statements = [sentence for sentence in sentences if not sentence.endswith("?")]
    return " ".join(statements or sentences)[:300].strip()


def longmemeval_case(sample):
    """Every turn of the user becomes an entry that quotes it, whether it is evidence or not."""
    proposals, cites, needed = [], {}, set()
    chats = zip(sample["haystack_dates"], sample["haystack_sessions"])
    for number, (date, chat) in enumerate(chats):
        said_at = datetime.strptime(re.sub(r" \(\w+\)", "", date), "%Y/%m/%d %H:%M").isoformat()
        for place, turn in enumerate(chat):
            if turn["role"] == "user" and (text := statement_in(turn["content"])):
                item = {"text": text, "quote": turn["content"][:2000], "said_at": said_at}
                proposals.append({**item, "source_id": f"chat-{number}"})
                cites.setdefault(text, set()).add((number, place))
                if turn.get("has_answer"):
                    needed.add((number, place))
    return Case(proposals, cites, [(sample["question"], needed)] if needed else [])


def longmemeval(folder):
    with lzma.open(Path(folder) / "longmemeval.json.xz") as file:
        return [case for case in map(longmemeval_case, json.load(file)) if case.questions]


def project(folder, with_cues):
    """One store of a project's entries, and the real prompts that need some of them."""
    data = read_json(folder, "project.json")
    proposals = [
        {"text": entry["text"], "quote": entry["text"], "cues": entry["cues"] if with_cues else []}
        for entry in data["entries"]
    ]
    cites = {entry["text"]: {entry["id"]} for entry in data["entries"]}
    turns = [turn for conversation in data["conversations"] for turn in conversation]
    questions = [(turn["prompt"], set(turn["needed"])) for turn in turns if turn["needed"]]
    return [Case(proposals, cites, questions)]


def own_lines(name):
    lines = (Path(__file__).with_name("data") / name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith(("#", "["))]


def own_rows(name):
    return list(map(json.loads, own_lines(name)))


def own_requests(name):
    if name.endswith(".jsonl"):
        return [paired_case([(row["request"], row["fact"]) for row in own_rows(name)])]
    return [paired_case([line.split(" | ") for line in own_lines(name)])]


def statement_key(text):
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:10]


def recorded_answers(name):
    """What a model replied to `annotate`, by the key of each statement."""
    return dict(line.split(" | ", 1) for line in own_lines(name))
