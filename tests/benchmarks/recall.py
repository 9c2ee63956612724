"""Recall@10 of `inject` with and without cues, and how many lines a needless request brings."""

import argparse
import contextlib
import re
import sqlite3
from statistics import mean
from unittest import mock

import memstore
from tests.benchmarks import datasets
from tests.benchmarks.stores import command, loaded
from tests.support.store import proposal

CAPABLE = datasets.recorded_answers("capable_cues.txt")


def asker(db, *flags):
    def ask(question):
        entries = command(db, "inject", "--limit", 10, *flags, "--", question)
        return [entry["text"] for entry in entries]

    return ask


def bm25_asker(case):
    """SQLite's own ranking over text and quote, with Porter stems and no filler words."""
    db = sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE facts USING fts5(text, quote, tokenize = 'porter unicode61')")
    rows = ((" ".join(item["text"].split()), item["quote"]) for item in case.proposals)
    db.executemany("INSERT INTO facts VALUES (?, ?)", rows)

    def ask(question):
        words = set(re.findall(r"\w\w+", question.lower())) - memstore.FILLER
        query = " OR ".join(f'"{word}"' for word in sorted(words)) or '""'
        sql = "SELECT text FROM facts WHERE facts MATCH ? ORDER BY rank LIMIT 10"
        return [text for (text,) in db.execute(sql, [query])]

    return ask


def recall_at_10(cases, askers):
    return 100 * mean(
        len(needed & set().union(*map(case.cites.get, ask(question)))) / len(needed)
        for case, ask in zip(cases, askers)
        for question, needed in case.questions
    )


def report(label, figure):
    print(f"  {label:34} {figure:6.2f}", flush=True)


def measure_related(label, cases, answers, options):
    with contextlib.ExitStack() as stack:
        stores = [stack.enter_context(loaded(case.proposals, answers)) for case in cases]
        askers = [asker(db, "--related") for db in stores]
        report(label, recall_at_10(cases, askers))
        for weight in options.without:
            owner = memstore.Clues if hasattr(memstore.Clues, weight) else memstore.Ranker
            with mock.patch.object(owner, weight, 0):
                report(f"  {weight} = 0", recall_at_10(cases, askers))
        if options.url:
            for db in stores:
                command(db, "embed", "--url", options.url, "--model", options.model)
            report("  with embeddings", recall_at_10(cases, askers))


def measure(name, cases, options):
    facts = [item["text"] for case in cases for item in case.proposals]
    print(f"{name}: {len(facts):,} entries, {sum(len(c.questions) for c in cases)} questions")
    report("FTS5 BM25", recall_at_10(cases, list(map(bm25_asker, cases))))
    measure_related("--related", cases, None, options)
    for label, answers in {**options.answers, "wrong cues": wrong_cues(facts)}.items():
        if 2 * sum(datasets.statement_key(fact) in answers for fact in facts) > len(facts):
            measure_related(f"--related, {label}", cases, answers, options)


def wrong_cues(facts):
    """Each fact gets the cues of another: the worst that a model could do."""
    keys = [key for key in map(datasets.statement_key, facts) if key in CAPABLE]
    return dict(zip(keys, map(CAPABLE.get, keys[len(keys) // 2 + 1 :] + keys)))


def measure_noise(half):
    facts = list(map(proposal, datasets.own_lines(f"daily_facts_{half}.txt")))
    for label, answers in {"without cues": None, "with cues": CAPABLE}.items():
        print(f"Lines from {len(facts)} daily-life facts ({half}), {label}")
        with loaded(facts, answers) as db:
            ask = asker(db, "--related")
            for name in (f"coding_prompts_{half}.txt", "small_talk.txt", "unrelated.txt"):
                report(name, mean(len(ask(line)) for line in datasets.own_lines(name)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder with the public sets")
    parser.add_argument("--tune", action="store_true", help="only the sets that may be tuned on")
    parser.add_argument("--url", help="an embedding server of your own")
    parser.add_argument("--model", help="its model")
    parser.add_argument("--without", nargs="*", default=[], help="weights to set to 0 in turn")
    options = parser.parse_args()
    options.answers = {
        "a capable model's cues": CAPABLE,
        "SmolLM2's cues": datasets.recorded_answers("small_cues.txt"),
    }
    measure("LoCoMo", datasets.locomo(options.data), options)
    names = ["requests_tune.jsonl"]
    if not options.tune:
        measure("LongMemEval", datasets.longmemeval(options.data), options)
        measure("A project", datasets.project(options.data, with_cues=False), options)
        measure("A project, with cues", datasets.project(options.data, with_cues=True), options)
        measure("PrefEval", datasets.prefeval(options.data), options)
        names += ["requests_unseen.jsonl", "everyday_requests.jsonl", "unseen_requests.txt"]
    for name in names:
        measure(name, datasets.own_requests(name), options)
    measure_noise("tune" if options.tune else "unseen")


if __name__ == "__main__":
    main()
