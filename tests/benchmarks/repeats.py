"""How many of the rules that one person kept repeating are found.

    python3 -m tests.benchmarks.repeats DATA_FOLDER -- --repeats --command CMD
    python3 -m tests.benchmarks.repeats DATA_FOLDER -- --no-model

DATA_FOLDER holds repeats.json (prompts from entireio/cli, MIT), which stays outside this project.
Its prompts are written as one project's logs, and the model sees no label. A proposal is printed
under each rule that the prompt of its quote is labelled with. Whether it says that rule, and
whether the others are worth approving, is for a reader to judge.
"""

import argparse
from pathlib import Path

from tests.benchmarks import datasets
from tests.benchmarks.decisions import proposals_from
from tests.proposer.support import PROGRAM


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("arguments", nargs="+", help="for the proposer, after --")
    parser.add_argument("--proposer", default=PROGRAM)
    options = parser.parse_args()
    data = datasets.read_json(options.folder, "repeats.json")
    conversations = sorted(data["conversations"], key=lambda conversation: conversation["day"])
    texts = {prompt["id"]: prompt["text"] for each in conversations for prompt in each["prompts"]}
    chats = {
        f"c{number}": [("user", prompt["text"]) for prompt in conversation["prompts"]]
        for number, conversation in enumerate(conversations)
    }
    items = proposals_from(chats, options.proposer, *options.arguments)
    others, found = list(items), 0
    for rule in data["rules"]:
        own = [i for i in items if any(i["quote"] in texts[number] for number in rule["prompts"])]
        others = [item for item in others if item not in own]
        found += bool(own)
        print(rule["rule"], *(item["text"] for item in own), sep="\n    ")
    print("Other proposals", *(item["text"] for item in others), sep="\n    ")
    print(f"{len(items)} proposals quote a prompt of {found} of {len(data['rules'])} rules")


if __name__ == "__main__":
    main()
