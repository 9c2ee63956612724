"""A stand-in for the model behind a real assistant, in the protocol of each maker."""

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# A request that offers no shell is the host's own, and so is Codex's request for a title.
OFFERS_A_SHELL = r'"name": ?"(Bash|bash|exec|run_shell_command)"'
FOR_A_TITLE = "single-line task title"
TASK = "Count the seed packets"  # What a subagent is told to do.


def anthropic_events(text, call):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    if call:
        block = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": call["arguments"]}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": uuid.uuid4().hex, "role": "assistant", "content": [], "usage": usage}
    ending = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "type": "message", "model": "stand-in"}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    ]


def responses_events(text, call):
    content = [{"type": "output_text", "text": text}]
    item = {"type": "message", "role": "assistant", "content": content}
    if call:
        kind = "custom_tool_call" if "input" in call else "function_call"
        item = {"type": kind, "call_id": call["id"], **call}
    return [
        {"type": "response.created", "response": {"id": "reply"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "reply"}},
    ]


def gemini_events(text, call):
    part = {"text": text}
    if call:
        part = {"functionCall": {"name": call["name"], "args": json.loads(call["arguments"])}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": {"totalTokenCount": 2}}]


def chat_events(text, call):
    delta = {"role": "assistant", "content": text}
    if call:
        function = {"name": call["name"], "arguments": call["arguments"]}
        calls = [{"index": 0, "id": call["id"], "type": "function", "function": function}]
        delta = {"role": "assistant", "tool_calls": calls}
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if call else "stop"}
    return [{"id": "reply", "object": "chat.completion.chunk", "choices": [choice]}]


PROTOCOLS = {
    "/messages": anthropic_events,
    "/responses": responses_events,
    ":streamGenerateContent": gemini_events,
    "/chat/completions": chat_events,
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        path = self.path.partition("?")[0]
        protocol = next((PROTOCOLS[end] for end in PROTOCOLS if path.endswith(end)), None)
        text, call = self.server.answer(path, body, is_turn=bool(protocol))
        if not protocol:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in protocol(text, call):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


class Part:
    """One side of a conversation: it makes the calls of its script, one a request."""

    def __init__(self):
        self.script = []
        self.turns = []  # What it was sent.


class Model(ThreadingHTTPServer):
    """A server that plays the assistant and its subagent, and keeps all that it is sent."""

    def __init__(self, log):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.log = log
        self.requests = []
        self.assistant, self.subagent = Part(), Part()
        self.prompt = ""
        self.closing_words = "Done."
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, path, body, is_turn):
        self.requests.append(body)
        with self.log.open("a", encoding="utf-8") as log:
            print(path, body, file=log)
        if FOR_A_TITLE in body or not (is_turn and re.search(OFFERS_A_SHELL, body)):
            return "Nothing.", None
        is_subagent = TASK in body and self.prompt not in body
        part = self.subagent if is_subagent else self.assistant
        part.turns.append(body)
        if not part.script:
            return "Counted." if is_subagent else self.closing_words, None
        call = {**part.script.pop(0), "id": f"call_{uuid.uuid4().hex}"}
        if "arguments" in call:
            call["arguments"] = json.dumps(call["arguments"])
        return "", call
