"""A model server for tests, which answers as Ollama or llama-server does."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import TCPServer
from typing import NamedTuple

from tests.proposer.support import FolderTestCase, as_bytes, messages, run


class Request(NamedTuple):
    path: str
    headers: object
    body: object

    @property
    def shown(self):
        """All that the model is given but its task."""
        return self.body["messages"][-1]["content"]

    @property
    def turns(self):
        return [turn for chat in json.loads(self.shown)["conversations"] for turn in chat["turns"]]

    @property
    def writing(self):
        """The operator's words, as the model is shown them."""
        return [turn for turn in self.turns if isinstance(turn, str)]


class Raw(NamedTuple):
    """An HTTP response, where a test wants something other than a model's reply."""

    status: int
    body: object = b""
    headers: tuple = ()


def memory(text, quote, **fields):
    return {"text": text, "quote": quote, "origin": "stated", "category": "profile", **fields}


def reply(*memories):
    return json.dumps({"memories": memories})


def parrot(request):
    """A model that finds each piece of writing worth keeping."""
    return reply(*(memory(f"Operator wrote {piece}", piece) for piece in request.writing))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.respond(self.server.describe(Request(self.path, self.headers, None)))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.respond(self.server.chat(Request(self.path, self.headers, body)))

    def respond(self, response):
        self.send_response(response.status)
        for name, value in response.headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(as_bytes(response.body))

    def log_message(self, *arguments):
        pass


class FakeServer(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.is_ollama = True
        self.models = [{"name": "qwen3:8b"}]
        self.answer = parrot  # From a request to the model's reply, or to a `Raw` response.
        self.chats = []

    def server_bind(self):
        TCPServer.server_bind(self)  # `HTTPServer` would also look up the host's name.

    def handle_error(self, request, address):
        """A client that gave up waiting is part of some tests."""

    def describe(self, request):
        routes = {"/v1/models": {"data": [{"id": model["name"]} for model in self.models]}}
        if self.is_ollama:
            routes.update(
                {"/api/version": {"version": "0.24"}, "/api/tags": {"models": self.models}}
            )
        return Raw(200, routes[request.path]) if request.path in routes else Raw(404)

    def chat(self, request):
        if request.path != ("/api/chat" if self.is_ollama else "/v1/chat/completions"):
            return Raw(404)
        self.chats.append(request)
        answer = self.answer(request)
        if isinstance(answer, Raw):
            return answer
        choice = {"message": {"role": "assistant", "content": answer}}
        return Raw(200, choice if self.is_ollama else {"choices": [choice]})

    @property
    def writing(self):
        return [piece for request in self.chats for piece in request.writing]


class ServerTestCase(FolderTestCase):
    def setUp(self):
        super().setUp()
        self.server = self.start_server()

    def start_server(self):
        server = FakeServer()
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return server

    def ask(self, *turns, answer=None, options=(), **environment):
        """Run the proposer on one conversation, with the model giving a fixed answer."""
        if answer is not None:
            self.server.answer = lambda request: answer
        return run("--url", self.server.url, "-", *options, stdin=messages(*turns), **environment)
