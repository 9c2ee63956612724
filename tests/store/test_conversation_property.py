"""Random conversations in several projects, against a simple model of who may know what."""

import os
import random
import re
from types import SimpleNamespace

from tests.support.assistants import (
    SETUP_FLAGS,
    AssistantTest,
    prompt_event,
    split_answer,
    start_event,
    stop_event,
    tool_event,
)
from tests.support.store import tool_call

SEEDS, STEPS = range(int(os.environ.get("MEMSTORE_TEST_SEEDS", "2"))), 110
# Each wording has a word of its own, by which it is known wherever it turns up.
WORD, CODE = r"zq\d+x", r"\b[a-z]\d[a-z]{2}\b"
# Folders, each with the project that it belongs to and its remote.
PLACES = {
    "job/api": ("acme", "https://example.invalid/acme/api.git"),
    "spare/backend": ("acme", "git@example.invalid:acme/api"),
    "hobby/api": ("birds", "https://example.invalid/me/birds"),
    "attic/api": ("attic", None),
    "code/home": ("website", None),
}
HOSTS = ({}, {"transcript_path": "/logs/rollout-1.jsonl"})
NOT_A_PERSON = ({"agent_id": "child"}, {"source": "loop_wakeup"}, {"source": "sdk"})
WRONG_FORMS = ("{}", "please keep {}", "keep {} now", "don't drop {}", "forget {} and go on")


class RandomConversations(AssistantTest):
    def fresh_word(self):
        self.words += 1
        return f"zq{self.words}x"

    def create(self, number, word, status, project, kind):
        self.entries[number] = SimpleNamespace(
            word=word, status=status, project=project, kind=kind, flagged=False, earlier=[]
        )

    def some(self, *statuses):
        numbers = [number for number, entry in self.entries.items() if entry.status in statuses]
        return self.random.choice(numbers) if numbers else None

    def live_in(self, project):
        live = (e for e in self.entries.values() if e.status == "live" and not e.flagged)
        return {entry.word: entry for entry in live if entry.project in (None, project)}

    def enter_some_project(self):
        place = self.random.choice(list(PLACES))
        os.chdir(self.top / place)
        return PLACES[place][0]

    def hear(self, chat, event, *arguments, **fields):
        """Give the hook an event, and check all that reaches the model. Returns both answers."""
        fields = {"cwd": str(self.top / chat.place), **chat.host, **fields}
        if event is tool_event:
            stdin = tool_event("Bash", chat.name, fields, command="make all")
        else:
            stdin = event(*arguments, session=chat.name, **fields)
        printed = self.ok("hook", *SETUP_FLAGS, stdin=stdin).out
        for_model, for_operator = split_answer(printed)
        self.is_blocked = '"decision": "block"' in printed
        if self.is_blocked:
            self.assertEqual(for_model, "")
        self.assertNotRegex(for_model, CODE)
        self.assertEqual(self.forgotten & set(re.findall(WORD, printed)), set())
        flagged = {entry.word for entry in self.entries.values() if entry.flagged}
        self.assertEqual(flagged & set(re.findall(WORD, printed)), set())
        self.shown = re.findall(rf"(?:keep ({CODE}) or .*\n|({CODE})  ).*({WORD})", for_operator)
        for offered, listed, word in self.shown:
            self.assertEqual(chat.codes.setdefault(offered or listed, word), word)
            self.assertNotIn(offered or listed, chat.spent)
        self.for_model = for_model
        return for_operator

    def take_in(self, chat, knows):
        """Bring up to date what the model believes, once it is seen that it may."""
        if "Disregard the earlier notes" in self.for_model:
            knows.clear()
        for word in re.findall(rf"(?m)^No longer holds: .*({WORD})", self.for_model):
            knows.remove(word)  # It must have been sent.
        sent = re.findall(rf"(?m)^- .*({WORD})", self.for_model)
        self.assertLessEqual(set(sent), self.live_in(PLACES[chat.place][0]).keys())
        knows.update(sent)

    def prompt(self, chat, words):
        for_operator = self.hear(chat, prompt_event, words)
        self.take_in(chat, chat.knows)
        if not self.is_blocked:
            # All that it believes still holds, and it has every correction that applies.
            live = {entry.word for entry in self.entries.values() if entry.status == "live"}
            self.assertLessEqual(chat.knows, live)
            here = self.live_in(PLACES[chat.place][0])
            self.assertLessEqual({w for w in here if here[w].kind == "correction"}, chat.knows)
        return for_operator

    def assert_the_store_is_as_expected(self):
        names = {"proposed": "proposed", "approved": "ended"}
        scopes = [word for row in self.json("scopes") for word in ("--scope", row["scope"])]
        live = self.ids("inject", *scopes)
        found = {
            entry["id"]: "live" if entry["id"] in live else names.get(entry["status"], "ended")
            for entry in self.json("list")
        }
        self.assertEqual(found, {number: entry.status for number, entry in self.entries.items()})

    # At the terminal.

    def do_add(self):
        project, word = self.enter_some_project(), self.fresh_word()
        where, project = self.random.choice(
            [([], None), (["--scope", "home"], "the desktop's"), *[(["--here"], project)] * 3]
        )
        kind, flags = self.random.choice(
            [("fact", []), ("correction", []), ("correction", ["--on-command", "make"])]
        )
        flagged = self.random.random() < 0.1
        text = f"Has diabetes {word}" if flagged else f"Uses {word}"
        number = self.add(text, "--kind", kind, *flags, *where)
        self.create(number, word, "live", project, kind)
        self.entries[number].flagged = flagged

    def do_edit(self):
        if number := self.some("live", "proposed"):
            entry = self.entries[number]
            entry.earlier.append(entry.word)
            entry.word = self.fresh_word()
            self.ok("edit", number, "--text", f"Uses {entry.word}")

    def do_expire(self):
        if number := self.some("live"):
            self.ok("expire", number)
            self.entries[number].status = "ended"

    def erase(self, number):
        entry = self.entries.pop(number)
        self.forgotten |= {entry.word, *entry.earlier}

    def do_forget(self):
        if number := self.some("live", "proposed", "ended"):
            self.ok("forget", "--id", number)
            self.erase(number)

    # By an assistant.

    def do_propose(self):
        project, word, is_here = self.enter_some_project(), self.fresh_word(), self.random.random()
        self.call_tool(
            "propose", "--here", text=f"Uses {word}", quote=word, this_project=is_here < 0.5
        )
        number = self.ids("list", word)[0]
        self.create(number, word, "proposed", project if is_here < 0.5 else None, "fact")

    def do_recall(self):
        project = self.enter_some_project()
        printed = self.ok("mcp", "--here", stdin=tool_call("recall", limit=999)).out
        self.assertEqual(set(re.findall(WORD, printed)), self.live_in(project).keys())

    def do_delegate(self):
        """A subagent starts, and runs the command that some rules are tied to."""
        chat, knows, child = self.some_chat(), set(), {"agent_id": self.fresh_word()}
        self.hear(chat, start_event, hook_event_name="SubagentStart", **child)
        self.take_in(chat, knows)
        here = self.live_in(PLACES[chat.place][0])
        self.assertEqual(knows, {word for word in here if here[word].kind == "correction"})
        self.hear(chat, tool_event, **child)
        self.take_in(chat, knows)

    # In a conversation.

    def some_chat(self):
        return self.random.choice(self.chats[-2:])

    def do_start(self):
        place, host = self.random.choice(list(PLACES)), self.random.choice(HOSTS)
        chat = SimpleNamespace(name=str(len(self.chats)), place=place, host=host)
        chat.knows, chat.child_knows, chat.codes, chat.spent = set(), set(), {}, set()
        self.chats.append(chat)
        self.hear(chat, start_event, source="startup")
        self.take_in(chat, chat.knows)
        self.assertEqual(chat.knows, self.live_in(PLACES[place][0]).keys())

    def do_talk(self):
        chat = self.some_chat()
        if self.random.random() < 0.2:
            chat.place = self.random.choice(list(PLACES))
        self.prompt(chat, self.random.choice(("go on", f"what uses zq{self.words}x?")))
        self.assertFalse(self.is_blocked)
        self.hear(chat, stop_event)
        self.assertEqual(self.for_model, "")

    def do_list(self):
        chat = self.some_chat()
        self.prompt(chat, self.random.choice(("memories", "memories: uses")))
        self.assertTrue(self.is_blocked)
        here = self.live_in(PLACES[chat.place][0])
        self.assertEqual(bool(self.shown), bool(here))
        self.assertLessEqual({word for _, _, word in self.shown}, here.keys())

    def do_remember(self):
        chat, word, is_here = self.some_chat(), self.fresh_word(), self.random.random() < 0.5
        self.prompt(chat, f"remember{' here' * is_here}: use {word}")
        self.assertTrue(self.is_blocked)
        project = PLACES[chat.place][0] if is_here else None
        self.create(self.ids("list", word)[0], word, "proposed", project, "correction")

    def working_codes(self, chat):
        """An entry's code dies with any change, of which the model follows words and status."""
        numbers = {e.word: n for n, e in self.entries.items() if e.status != "ended"}
        unspent = (pair for pair in chat.codes.items() if pair[0] not in chat.spent)
        found = {code: numbers[word] for code, word in unspent if word in numbers}
        return {code: n for code, n in found.items() if (chat.name, code) not in self.outdated}

    def do_decide(self):
        chat = self.some_chat()
        if not (codes := self.working_codes(chat)):
            return
        code, number = self.random.choice(list(codes.items()))
        entry, verb = self.entries[number], self.random.choice(("drop", "forget", *["keep"] * 3))
        place = self.random.choice(("", " here", " everywhere")) if verb == "keep" else ""
        more = self.random.choice(("", " and go on")) if verb == "keep" else ""
        before = entry.status, entry.project
        if verb == "forget":
            self.erase(number)
        entry.status = "live" if verb == "keep" else "ended"
        entry.project = {" here": PLACES[chat.place][0], " everywhere": None}.get(
            place, entry.project
        )
        for other in self.chats if before != (entry.status, entry.project) else ():
            self.outdated |= {(other.name, c) for c in other.codes if other.codes[c] == entry.word}
        chat.spent.add(code)
        reply = self.prompt(chat, f"{verb} {code}{place}{more}")
        self.assertEqual(self.is_blocked, not more)
        if verb == "keep":
            chat.codes[re.search(f"drop ({CODE}) undoes", reply)[1]] = entry.word
        if more and entry.project in (None, PLACES[chat.place][0]):
            self.assertIn(entry.word, chat.knows)

    def do_fumble(self):
        """None of these may change anything, as the check after each step shows."""
        chat, verb = self.some_chat(), self.random.choice(("keep", "drop", "forget"))
        for code in list(self.working_codes(chat))[-1:]:
            self.prompt(chat, self.random.choice(WRONG_FORMS).format(code))
            self.assertTrue(self.is_blocked)
            for words in (f"{verb} {code}", "remember: use uv", "memories"):
                fields = self.random.choice(NOT_A_PERSON)
                self.assertNotRegex(self.hear(chat, prompt_event, words, **fields), CODE)
                self.take_in(chat, chat.child_knows if "agent_id" in fields else chat.knows)
        elsewhere = {code for other in self.chats for code in other.codes} - chat.codes.keys()
        for code in [*sorted(chat.spent)[:1], *sorted(elsewhere)[:1]]:
            self.prompt(chat, f"{verb} {code}")
            self.assertTrue(self.is_blocked)

    def play(self, seed):
        self.random, self.top = random.Random(seed), self.folder / str(seed)
        self.db, self.words = self.top / "store" / "memstore.db", 0
        self.entries, self.chats, self.forgotten, self.outdated = {}, [], set(), set()
        for place, (_, remote) in PLACES.items():
            self.repository(f"{seed}/{place}", remote)
        self.work_in(self.top)
        self.ok("setup", "claude-desktop", "--scope", "home")
        self.do_start()
        weights = {"add": 8, "edit": 3, "expire": 1, "forget": 1, "propose": 3, "recall": 1}
        weights |= {"delegate": 1, "start": 2, "talk": 8, "list": 3, "remember": 2, "decide": 6}
        weights["fumble"] = 3
        for action in self.random.choices(list(weights), list(weights.values()), k=STEPS):
            getattr(self, f"do_{action}")()
            if action in ("decide", "fumble", "remember", "list"):
                self.assert_the_store_is_as_expected()
        stored = b"".join(
            path.read_bytes() for path in self.db.parent.glob("memstore.db*") if path.is_file()
        )
        self.assertEqual(self.forgotten & set(re.findall(WORD, stored.decode("latin-1"))), set())

    def test_each_model_knows_what_applies_and_nothing_else(self):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                self.play(seed)
