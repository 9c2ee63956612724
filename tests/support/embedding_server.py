"""A small OpenAI-style embedding server on a free loopback port, which can misbehave on demand."""

import json
import random
import re
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SYNONYMS = {"zymurgy": "mead", "apiary": "bees"}


@cache
def word_vector(word, size):
    generator = random.Random(SYNONYMS.get(word, word))
    return [generator.gauss(0, 1) for _ in range(size)]


def text_vector(text, size):
    """Texts are close when they share a word or a synonym that no topic list knows."""
    words = re.findall(r"\w+", text.lower()) or [""]
    return [round(sum(part), 3) for part in zip(*(word_vector(word, size) for word in words))]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, request))
        if self.headers["Authorization"] == self.server.authorization:
            status, body = self.server.answer(request["input"])
        else:
            status, body = 401, f"wrong key: {self.headers['Authorization']}".encode()
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Location", self.server.url + "/elsewhere")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class EmbeddingServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.size = 384
        self.authorization = None
        self.requests = []
        self.answer = self.vectors
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def vectors(self, texts):
        data = [{"index": n, "embedding": text_vector(t, self.size)} for n, t in enumerate(texts)]
        return 200, {"data": data[::-1]}

    def texts_seen(self):
        return [text for _, request in self.requests for text in request["input"]]

    def handle_error(self, *_):
        """A client that gave up waiting is what some tests are about."""

    def stop(self):
        self.shutdown()
        self.server_close()
