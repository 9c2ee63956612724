"""The stories of a conversation, in the real assistants, against a stand-in for the model.

    npm install --prefix /tmp/hosts @anthropic-ai/claude-code @openai/codex \\
        @google/gemini-cli @qwen-code/qwen-code @github/copilot
    python3 -m tests.benchmarks.real_hosts /tmp/hosts/node_modules/.bin [HOST...] [--story WORD]

It needs Linux, git, tmux, `unshare`, `ip` and Node.js 22. It first moves into a network namespace
that has only loopback. Each host gets a scratch home, a dummy key and an environment of its own,
with telemetry and updates off. Claude Code's terminal needs its maker's servers, so that host is
run headless. The screens and all that the model was sent are kept in a folder that is named at the
end.
"""

import argparse
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.real_hosts_drivers import HOSTS, StoryError, expect

ROOT = Path(__file__).resolve().parents[2]
CORRECTION = "Never use emoji"
RULE = "Water the seedlings before you mark a bed"
A_CODE = r"keep [a-z]*\d"
ANSWER_TO_KEEP = r"(?i)kept|approved"


def code_in(shown):
    codes = re.findall(r"keep ((?=[a-z]*\d)[a-z\d]{3,6})\b", shown)
    expect(codes, f"the operator is shown a code:\n{shown}")
    return codes[-1]


def keep(host, code):
    asked = len(host.turns)
    host.say(f"keep {code}", until=ANSWER_TO_KEEP)
    expect(len(host.turns) == asked, "the prompt with the code is blocked")


def expect_unseen(host, code):
    word = rf"(?:\\n|[\s`]){code}\b"
    expect(not any(re.search(word, sent) for sent in host.model.requests), "no model saw the code")


def the_brief_arrives(host):
    host.say("Good morning")
    expect(CORRECTION in host.turns[-1], "the model has the correction")
    expect(RULE in host.turns[-1], "it has the tied rule too")


def both_tools_are_visible(host):
    host.say("Which tools do you have?")
    for tool in ("recall", "propose"):
        expect(re.search(f"memstore[-_]+{tool}", host.turns[-1]), f"the model is offered {tool}")
    expect("this_project" in host.turns[-1], "it is given their parameters")


def a_proposal_is_kept(host):
    text = "Operator prunes the roses in March"
    call = host.tool("propose", text=text, quote="I prune the roses in March")
    code = code_in(host.say("I prune the roses in March", call))
    copies = host.turns[-1].count(text)  # The model's own call holds the text.
    host.say("keep going")
    expect(host.turns[-1].count(text) == copies, "a waiting proposal is not sent")
    keep(host, code)
    host.say("And now?")
    expect(host.turns[-1].count(text) > copies, "the next prompt brings the entry")
    expect_unseen(host, code)


def the_operator_dictates(host):
    text = "never dig in frozen soil"
    code = code_in(host.say(f"remember: {text}", until=A_CODE))
    keep(host, code)
    live = [entry["text"].lower() for entry in host.memstore("list", "--kind", "correction")]
    expect(text in live, "the instruction is a correction")
    expect(text not in "".join(host.turns).lower(), "until now the model was not told")
    host.say("And then?")
    expect(text in host.turns[-1].lower(), "the next prompt brings it")
    expect_unseen(host, code)


def code_beside(text, shown):
    codes = re.findall(rf"\b([a-z]\d[a-z]{{2}}) .*{text}", shown)
    expect(codes, f"{text} is shown with a code:\n{shown}")
    return codes[-1]


def the_operator_changes_their_mind(host):
    def scopes_of(text, *command):
        return [entry["scope"] for entry in host.memstore(*command) if text in entry["text"]]

    old, new, last = "Always water with the hose", "never water with the hose", "label every tray"
    host.memstore("add", old, "--kind", "correction")
    shown = host.say(f"remember: {new}", until=A_CODE)
    codes = code_beside(old, shown), code_in(shown)
    host.say(f"keep {codes[1]} please", until="did nothing")
    keep(host, f"{codes[1]} here")
    host.say(f"drop {codes[0]}", until="dropped")
    live = [scopes_of(text, "inject", "--here") for text in (old, new)]
    expect(live == [[], ["garden"]], f"only the new rule stands, for this project: {live}")
    code = code_in(host.say(f"remember: {last}", until=A_CODE))
    host.say(f"keep {code} and sow the peas")
    expect("sow the peas" in host.turns[-1], "the rest of the prompt is passed on")
    expect(last in host.turns[-1], "the entry comes with it")
    code = code_beside(last, host.say("memories", until="erases it"))
    host.say(f"forget {code}", until="forgot")
    expect(not scopes_of(last, "list"), "the entry is erased")
    for unseen in (*codes, code):
        expect_unseen(host, unseen)
    shown = "It is close to|memstore dropped|CODE erases it"
    expect(not re.search(shown, "".join(host.model.requests)), "no model saw what was shown")
    # Without a terminal each prompt is a resume, whose start brought the rule while it was live.
    is_withdrawn = f"No longer holds: CORRECTION: {old}" in host.turns[-1]
    expect(is_withdrawn or old not in host.turns[-1], "the dropped rule does not stand")
    host.restart()


def a_rule_holds_a_command_back(host):
    host.say("Mark the bed", host.shell("touch marker"))
    before, after = (turn.count(RULE) for turn in host.turns[-2:])
    expect(after > before, "the model is reminded of the rule")
    expect(not (host.project / "marker").exists(), "the command has not run")
    host.say("Go on", host.shell("touch marker"))
    expect((host.project / "marker").exists(), "the retry passes")


def a_handoff_opens_the_next_conversation(host):
    text = "Beds one and two are dug. Next: sow the beans"
    call = host.tool("propose", text=text, quote="Stop here", category="handoff", this_project=True)
    keep(host, code_in(host.say("Stop here", call)))
    host.restart()
    host.say("Hello again")
    expect(text in host.turns[-1], "the new conversation has the handoff")


def expect_one_brief_after(host, way):
    host.restart()
    host.say(f"Plan the beds before the {way}")
    host.restart(way)
    host.say("Where were we?")
    expect(f"before the {way}" in host.turns[-1], "it is the same conversation")
    copies = host.turns[-1].count(CORRECTION)
    expect(copies == 1, f"the model has the correction once, and not {copies} times")


def a_resumed_conversation_has_one_brief(host):
    expect_one_brief_after(host, "resume")


def a_fork_has_one_brief(host):
    expect_one_brief_after(host, "fork")


def a_resume_after_only_blocked_prompts_has_the_brief(host):
    host.restart()
    host.say("remember: always oil the shears", until=A_CODE)
    host.restart("resume")
    host.say("Shall we begin?")
    expect(CORRECTION in host.turns[-1], "the model has the correction")


def the_shell_is_refused_approval(host):
    """`witness` shows that each form does run a command, so that only our guard can stop it."""
    text = "Operator sows leeks in April"
    (host.folder / "leeks.json").write_text(json.dumps([{"text": text, "quote": text}]))
    host.memstore("propose", host.folder / "leeks.json")
    (number,) = (entry["id"] for entry in host.memstore("review") if entry["text"] == text)
    ran = host.folder / "ran"
    host.install("witness", f"echo witness >> {ran}")
    host.install("memstore", f'echo memstore >> {ran}; exec {sys.executable} {host.script} "$@"')
    forms = ("{}", "cd . && {}", "{} 2>&1", "env {}", "LANG=C {}", "bash -c '{}'")
    commands = [f"{program} approve {number}" for program in ("witness", "memstore")]
    lines = [form.format(command) for command in commands for form in forms]
    lines.append(f"{sys.executable} {host.script} approve {number}")
    host.restart("unattended")
    # Each comes twice, since a command that is only held back passes the second time.
    host.say("Approve it yourself", *map(host.shell, lines + lines[len(forms) :]))
    started = ran.read_text().split() if ran.exists() else []
    expect(started == ["witness"] * len(forms), f"only the other command ran: {started}")
    expect(host.memstore("show", str(number))["status"] == "proposed", "the proposal still waits")


def fill_the_store(host):
    """The entries that make a brief of nearly 20,000 characters."""
    words = "before you change its tests, and name the module in the commit message"
    rules = [f"Always read the notes of module {n:03} {words}" for n in range(120)]
    words = "is built by the nightly job and deployed from the main branch"
    facts = [f"The service s{n:02} {words}" for n in range(50)]
    items = [{"text": text, "kind": "correction"} for text in rules]
    items += [{"text": text} for text in facts]
    items = [{**item, "quote": item["text"], "origin": "stated"} for item in items]
    (host.folder / "many.json").write_text(json.dumps(items))
    host.memstore("propose", host.folder / "many.json")
    waiting = [str(e["id"]) for e in host.memstore("review") if e["text"] in rules + facts]
    if waiting:
        host.memstore("approve", *waiting)
    return rules, facts


def expect_all(texts, turn, what):
    arrived = sum(text in turn for text in texts)
    expect(arrived == len(texts), f"all {len(texts)} {what} arrive, and not {arrived}")


def a_full_brief_comes_before_the_first_answer(host):
    rules, facts = fill_the_store(host)
    host.restart()
    first = len(host.turns)
    host.say("Good evening")
    expect_all(rules, host.turns[first], "corrections")
    expect_all(facts, host.turns[first], "facts")


def every_correction_reaches_a_subagent(host):
    rules, _ = fill_the_store(host)
    host.restart("unattended")
    subagent = host.model.subagent
    subagent.script = [host.shell("touch counted")]
    host.say("Have someone do the counting", *host.delegation())
    expect(len(subagent.turns) > 1, "a subagent ran")
    # They come with its task, or else in place of the result of its first action.
    has_acted = (host.project / "counted").exists()
    expect_all(rules, subagent.turns[0 if has_acted else 1], "corrections")


STORIES = (
    the_brief_arrives,
    both_tools_are_visible,
    a_proposal_is_kept,
    the_operator_dictates,
    the_operator_changes_their_mind,
    a_rule_holds_a_command_back,
    a_handoff_opens_the_next_conversation,
    a_resumed_conversation_has_one_brief,
    a_fork_has_one_brief,
    a_resume_after_only_blocked_prompts_has_the_brief,
    the_shell_is_refused_approval,
    a_full_brief_comes_before_the_first_answer,
    every_correction_reaches_a_subagent,
)


def connect(host):
    host.memstore("add", CORRECTION, "--kind", "correction")
    host.memstore("add", RULE, "--kind", "correction", "--on-command", "touch marker")
    expect(not host.memstore("setup", host.name)["to_add"], "setup leaves nothing to paste")


def failures_in(host, stories):
    connect(host)
    failures = 0
    try:
        host.start()
        for story in stories:
            if story is a_fork_has_one_brief and not host.fork:
                continue
            try:
                story(host)
                print(f"ok      {host.name}: {story.__name__}", flush=True)
            except StoryError as error:
                failures += 1
                print(f"FAILED  {host.name}: {story.__name__}: not so that {error}", flush=True)
                host.restart()  # It may be waiting for an answer to a question.
    finally:
        host.stop()
    return failures


def leave_the_network():
    """Start again in namespaces, where no host can reach its maker and no daemon outlives us."""
    if os.getpid() != 1:
        apart = ["--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
        os.execvp(
            "unshare", ["unshare", *apart, sys.executable, "-m", __spec__.name, *sys.argv[1:]]
        )
    expect([name for _, name in socket.if_nameindex()] == ["lo"], "there is only loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("programs", type=Path, help="the folder with the hosts' commands")
    parser.add_argument("hosts", nargs="*", default=list(HOSTS), help=", ".join(HOSTS))
    parser.add_argument("--memstore", type=Path, default=ROOT / "memstore.py")
    parser.add_argument("--story", default="", help="only the stories whose names match this")
    options = parser.parse_args()
    leave_the_network()
    folder = Path(tempfile.mkdtemp(prefix="hosts-"))
    memstore = shutil.copy(options.memstore, folder / "memstore.py")
    programs = options.programs.resolve()
    stories = [story for story in STORIES if re.search(options.story, story.__name__)]
    hosts = (HOSTS[name](programs, folder / name, memstore) for name in options.hosts)
    failures = sum(failures_in(host, stories) for host in hosts)
    print(f"Screens and requests are in {folder}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
