"""Events with the fields by which each host differs.

Cursor's and VS Code's follow their makers' docs and source. The others were seen in the real hosts.
"""

MEANINGS = ("start", "prompt", "tool", "stop", "subagent", "compaction")
USUAL_NAMES = "SessionStart UserPromptSubmit PreToolUse Stop SubagentStart PreCompact"
OWN_NAMES = {
    "gemini": "SessionStart BeforeAgent BeforeTool AfterAgent - PreCompress",
    "cursor": "sessionStart beforeSubmitPrompt - - - preCompact",
}
TIME = {"timestamp": "2026-01-01T00:00:00Z"}
ALWAYS = {
    "claude-code": {"transcript_path": "/home/you/.claude/projects/garden/1.jsonl"},
    "codex": {"transcript_path": "/home/you/.codex/rollout-1.jsonl", "permission_mode": "default"},
    "gemini": {**TIME, "transcript_path": "/home/you/.gemini/tmp/garden/chats/session-1.jsonl"},
    "qwen-code": {**TIME, "transcript_path": "/home/you/.qwen/1.jsonl", "permission_mode": "auto"},
    "copilot": TIME,  # Its hooks also have the variable COPILOT_CLI.
    "cursor": {"cursor_version": "3.0"},
    "vs-code": {**TIME, "transcript_path": "/home/you/.config/Code/transcripts/1.jsonl"},
}


def host_event(host, meaning, session="one", cwd=".", **fields):
    name = OWN_NAMES.get(host, USUAL_NAMES).split()[MEANINGS.index(meaning)]
    event = {"hook_event_name": name, **ALWAYS[host]}
    if host == "cursor":
        return {**event, "conversation_id": session, "workspace_roots": [cwd], **fields}
    if meaning == "start":
        event["source"] = "new" if host in ("copilot", "vs-code") else "startup"
    elif host == "codex":
        event["turn_id"] = "1"
    elif host == "claude-code":
        event["permission_mode"] = "default"
    elif (host, meaning) == ("qwen-code", "prompt") and fields.get("prompt"):
        event["submitted_prompt"] = fields["prompt"]
    elif host == "copilot" and meaning in ("stop", "compaction"):
        event["transcript_path"] = "/home/you/.copilot/session-state/1/events.jsonl"
    return {**event, "session_id": session, "cwd": cwd, **fields}
