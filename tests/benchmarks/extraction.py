"""How much the proposer finds, how much of it is junk, and how many true claims pass its checks.

    python3 -m tests.benchmarks.extraction [DATA_FOLDER] [--part tune]

The turns are model-labelled: see turns.py. DATA_FOLDER holds prefeval.json (PrefEval, by Zhao et
al., CC BY-NC 4.0), which stays outside this project. Each of its preferences should give a
proposal, and no request should. It was in view while the rules were made.

The claims in data/claims_*.json are a capable model's answers to the `--command` prompt, written
without sight of the labels. Those in everyday_turns.json answer an earlier prompt.
"""

import argparse
import json
import random
import re
from pathlib import Path

import qwen_propose
from tests.benchmarks.turns import DATA, everyday_turns, labelled_turns, score, share
from tests.proposer.support import by_rules

PLACE = qwen_propose.Place("benchmark", "", None, "")

# What the table of weights has to beat: any sentence about the speaker, unless it is vetoed.
ABOUT_THE_SPEAKER = re.compile(r"(?i)\b(?:i|im|ive|my|we|our|always|never|from now on)\b")
VETOED_KINDS = {"NOW", "UNSURE", "FAULT", "OTHER", "CODE"}
VETOED_WORDS = {"this", "that", "it", "should", "need", "want", "just", "now", "lets"}


def by_open_rules(turn):
    return [
        {"text": sentence}
        for sentence in qwen_propose.sentences(turn)
        if ABOUT_THE_SPEAKER.search(sentence)
        and not qwen_propose.features(sentence) & (VETOED_KINDS | VETOED_WORDS)
    ]


def report(title, lines):
    print(title, *lines, sep="\n  ")


def prefeval_lines(stores):
    pairs = [pair for store in stores for pair in store]
    for field, name in (("preference", "preferences"), ("question", "requests")):
        found = sum(bool(by_rules(pair[field])) for pair in pairs)
        yield f"{name} with a proposal: {share(found, len(pairs))}"


def verified(claim, evidence):
    try:
        return list(evidence.verify(claim))
    except qwen_propose.Unsupported:
        return []


def flipped(claim):
    """The claim with its main verb negated, or its negation taken out; None if there is neither."""
    for before, after in (
        (r"^(Operator(?: \w+)?) (?:not|never|no longer) ", r"\1 "),
        (r"^Operator is ", "Operator is not "),
        (r"^Operator (?=(?:use|live|work|like|love|prefer|eat|drive|play)s )", "Operator never "),
    ):
        if re.search(before, claim["text"]):
            return {**claim, "text": re.sub(before, after, claim["text"], count=1)}
    return None


def claim_lines(rows, claims):
    passages = [qwen_propose.Passage(row["turn"], PLACE) for row in rows]
    trusted, evidence = (qwen_propose.Evidence(passages, trust) for trust in (True, False))
    kept = [found[0] for claim in claims if (found := verified(claim, trusted))]
    yield f"claims that pass as a command's: {share(len(kept), len(claims))}"
    passed = sum(bool(verified(claim, evidence)) for claim in claims)
    yield f"claims that pass as a server's: {share(passed, len(claims))}"
    yield from score(
        rows, lambda row: [each._asdict() for each in kept if each.quote in row["turn"]]
    )
    others = random.Random(1).sample(claims, len(claims))
    spoilt = {
        "negated": list(filter(None, map(flipped, claims))),
        "given another's quote": [{**a, "quote": b["quote"]} for a, b in zip(claims, others)],
    }
    for name, false_claims in spoilt.items():
        dropped = sum(not verified(claim, evidence) for claim in false_claims)
        yield f"a server's, dropped when {name}: {share(dropped, len(false_claims))}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?", metavar="DATA_FOLDER")
    parser.add_argument("--part", choices=("tune", "unseen"), default="unseen")
    options = parser.parse_args()
    rows, everyday = labelled_turns(options.part), everyday_turns()
    report("--no-model", score(rows, lambda row: by_rules(row["turn"])))
    report("open rules, for comparison", score(rows, lambda row: by_open_rules(row["turn"])))
    claims = json.loads((DATA / f"claims_{options.part}.json").read_bytes())
    report("a capable model", claim_lines(rows, claims))
    if options.part == "unseen":
        report("--no-model, everyday turns", score(everyday, lambda row: by_rules(row["turn"])))
        claims = [claim for row in everyday for claim in row["claims"]]
        report("a capable model, everyday turns", claim_lines(everyday, claims))
    if options.folder:
        stores = json.loads((options.folder / "prefeval.json").read_bytes())
        report("--no-model, PrefEval", prefeval_lines(stores))


if __name__ == "__main__":
    main()
