"""Finding a server and a model, the wire format, and what happens when a server fails."""

import email.utils
import socket
import threading
from unittest import mock

import qwen_propose
from tests.proposer import exports
from tests.proposer.server import Raw, ServerTestCase, parrot
from tests.proposer.support import messages, run

TURN = "I use Vim."
CLOUD = {"name": "qwen3-max:latest", "remote_host": "https://cloud.example"}


class WireFormatTests(ServerTestCase):
    def test_ollama_is_told_not_to_cut_stream_or_think(self):
        self.assertEqual(len(self.ask(TURN).items), 1)
        body = self.server.chats[0].body
        self.assertEqual([body[key] for key in ("truncate", "stream", "think")], [False] * 3)
        limits = {"num_ctx": 4096, "num_predict": 1536}
        self.assertEqual(body["options"], {"temperature": 0, "repeat_penalty": 1, **limits})

    def test_an_openai_style_server_gets_a_limit_and_is_told_not_to_think(self):
        self.server.is_ollama = False
        self.assertEqual(len(self.ask(TURN).items), 1)
        body = self.server.chats[0].body
        self.assertEqual((body["temperature"], body["max_tokens"]), (0, 1536))
        self.assertEqual(body["chat_template_kwargs"], {"enable_thinking": False})

    def test_a_strict_server_is_asked_again_without_the_hints(self):
        self.server.is_ollama = False
        self.server.answer = lambda r: Raw(400) if "chat_template_kwargs" in r.body else parrot(r)
        self.assertEqual(self.ask("A word. " * 300).status, 0)
        self.assertEqual(len(self.server.chats), 3)

    def test_a_server_that_refuses_max_tokens_or_a_temperature_gets_what_it_takes(self):
        def answer(request):
            for name in {"max_tokens", "temperature", "chat_template_kwargs"} & set(request.body):
                return Raw(400, {"error": {"message": f"Unsupported parameter: '{name}'"}})
            return parrot(request)

        self.server.is_ollama, self.server.answer = False, answer
        self.assertEqual(len(self.ask(TURN).items), 1)
        self.assertEqual(self.server.chats[-1].body["max_completion_tokens"], 1536)

    def test_the_api_key_is_a_bearer_token(self):
        self.ask(TURN)
        self.ask(TURN, QWEN_PROPOSE_API_KEY="fake\n")
        sent = [request.headers["Authorization"] for request in self.server.chats]
        self.assertEqual(sent, [None, "Bearer fake"])


class AddressTests(ServerTestCase):
    def test_every_way_of_naming_the_server(self):
        url, port = self.server.url, self.server.server_address[1]
        for address in (url + "/", url + "/v1", url + "/v1/", f"127.0.0.1:{port}", f":{port}"):
            with self.subTest(address):
                self.assertEqual(run("-", stdin=messages(TURN), OLLAMA_HOST=address).status, 0)
                self.assertEqual(run("-", "--url", address, stdin=messages(TURN)).status, 0)

    def test_the_default_is_ollamas_local_address(self):
        for short_form in ("", "0.0.0.0"):
            self.assertEqual(str(qwen_propose.parse_address(short_form)), "http://127.0.0.1:11434")

    def test_an_ipv6_address_needs_no_brackets(self):
        for short_form in ("::", "::1", "[::]"):
            self.assertEqual(str(qwen_propose.parse_address(short_form)), "http://[::1]:11434")

    def test_an_address_elsewhere_draws_a_warning_even_when_quiet(self):
        self.assertFalse(qwen_propose.parse_address("https://models.example/v1").is_local)
        self.assertEqual(self.ask(TURN, options=["-q"]).stderr, "")
        with mock.patch.object(qwen_propose.Address, "is_local", False):
            self.assertIn("not on this machine", self.ask(TURN, options=["-q"]).stderr)

    def test_a_password_in_the_address_is_refused_and_not_repeated(self):
        result = run("-", "--url", self.server.url.replace("//", "//me:hunter2@"))
        self.assertEqual(result.status, 2)
        self.assertNotIn("hunter2", result.stderr)

    def test_no_proxy_is_used_and_no_redirect_is_followed(self):
        other = self.start_server()
        self.assertEqual(self.ask(TURN, http_proxy=other.url, no_proxy="").status, 0)
        result = self.ask(TURN, answer=Raw(307, headers=[("Location", other.url + "/api/chat")]))
        self.assertEqual((result.status, other.chats), (2, []))
        self.assertIn("Redirects are not followed", result.stderr)


class ModelChoiceTests(ServerTestCase):
    def offer(self, *names):
        self.server.models = [CLOUD, *({"name": name} for name in names)]

    def test_the_local_qwen_chat_model_or_else_the_only_one(self):
        for offered in (
            ("qwen3-embedding", "qwen3:480b-cloud", "llama3", "qwen2.5-coder", "qwen3:4b"),
            ("all-minilm", "llama3"),
        ):
            self.offer(*offered)
            self.ask(TURN)
            self.assertEqual(self.server.chats[-1].body["model"], offered[-1])

    def test_with_neither_it_says_what_to_pull(self):
        for offered in ((), ("llama3", "gemma3")):
            self.offer(*offered)
            result = self.ask(TURN)
            self.assertEqual((result.status, self.server.chats), (2, []))
            self.assertIn("ollama pull qwen", result.stderr)

    def test_a_cloud_model_that_was_asked_for_draws_a_warning(self):
        self.offer()
        result = self.ask(TURN, options=["--model", "qwen3-max", "-q"])
        self.assertEqual(result.status, 0)
        self.assertIn("cloud model", result.stderr)


class FailureTests(ServerTestCase):
    def setUp(self):
        super().setUp()
        patch = mock.patch("time.sleep")
        self.sleep = patch.start()
        self.addCleanup(patch.stop)

    def test_no_server_is_an_error_that_names_no_model(self):
        with socket.socket() as unanswered:
            unanswered.bind(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
            result = run("-", "--url", url, stdin=messages(TURN))
        self.assertEqual((result.status, result.stdout), (2, ""))
        self.assertRegex(result.stderr, f"{url}.*--no-model")

    def test_a_loading_server_is_waited_for_but_not_for_ever(self):
        loading = Raw(503, {"error": {"message": "Loading model"}})
        self.server.answer = lambda r: loading if len(self.server.chats) < 4 else parrot(r)
        self.assertEqual(len(self.ask(TURN).items), 1)
        self.sleep.reset_mock()
        result = self.ask(TURN, answer=loading)
        self.assertEqual(result.status, 2)
        self.assertIn("Loading model", result.stderr)
        self.assertLessEqual(sum(call.args[0] for call in self.sleep.call_args_list), 60)

    def test_retry_after_is_honoured_up_to_the_timeout(self):
        in_a_while = email.utils.formatdate(1e9 + 90, usegmt=True)
        for when, pause in (("7", 7), (in_a_while, 90), ("soon", 0.1)):
            answers = iter([Raw(429, headers=[("Retry-After", when)]), "[]"])
            self.server.answer = lambda request, answers=answers: next(answers)
            with mock.patch("time.time", lambda: 1e9):
                self.assertEqual(self.ask(TURN).status, 0)
            self.sleep.assert_called_with(pause)
        result = self.ask(TURN, answer=Raw(429, headers=[("Retry-After", "3600")]))
        self.assertEqual(result.status, 2)
        self.assertIn("pause of 3600 s", result.stderr)

    def test_what_would_fail_every_request_ends_the_run_and_spares_an_earlier_file(self):
        output = self.write("proposals.json", "earlier")
        for response, advice in (
            (Raw(404, {"error": "model 'qwen9' not found"}), "qwen9.*--model"),
            (Raw(401, {"error": {"message": "Invalid key"}}), "Invalid key.*API_KEY"),
        ):
            result = self.ask(TURN, answer=response, options=["-o", output])
            self.assertEqual((result.status, output.read_text()), (2, "earlier"))
            self.assertRegex(result.stderr, advice)

    def test_one_failed_request_names_its_conversation_and_costs_only_that(self):
        self.server.answer = lambda r: Raw(500) if "Vim" in r.writing[0] else parrot(r)
        chats = [exports.chatgpt(TURN, id="bad"), exports.chatgpt("I love jazz.")]
        result = run("-", "--url", self.server.url, stdin=chats)
        self.assertEqual((result.status, len(result.items)), (1, 1))
        self.assertIn("chatgpt:bad: HTTP 500", result.stderr)

    def test_a_server_that_keeps_failing_ends_the_run_with_what_was_found(self):
        self.server.answer = lambda r: Raw(500) if len(self.server.chats) > 1 else parrot(r)
        chats = [exports.chatgpt(TURN, id=number) for number in range(1, 20)]
        result = run("-", "--url", self.server.url, stdin=chats)
        self.assertEqual((result.status, len(result.items), len(self.server.chats)), (2, 1, 6))

    def test_a_server_that_never_answers_times_out(self):
        release = threading.Event()
        self.addCleanup(release.set)
        self.server.answer = lambda request: release.wait() and ""
        result = self.ask(TURN, options=["--timeout", "0.5"])
        self.assertEqual(result.status, 1)
        self.assertIn("no answer in 0.5 s", result.stderr)

    def test_an_outsize_reply_is_refused(self):
        result = self.ask(TURN, answer="x" * 1_100_000)
        self.assertEqual(result.status, 1)
        self.assertIn("over 1 MB", result.stderr)
