"""Search by meaning, against a small server of our own and, opt-in, a real one."""

import os
import threading
import unittest
from unittest import mock

import memstore
from tests.support.embedding_server import EmbeddingServer
from tests.support.store import StoreTest, sql


class Embeddings(StoreTest):
    def setUp(self):
        super().setUp()
        os.environ["MEMSTORE_EMBED_KEY"] = ""
        self.server = EmbeddingServer()
        self.addCleanup(self.server.stop)
        self.load("Brews mead", "Keeps bees")
        self.propose("Still waiting")

    def turn_on(self, model="tiny"):
        return self.json("embed", "--url", self.server.url + "/v1/", "--model", model)["embedded"]

    def vector_ids(self, db=None):
        return [number for (number,) in sql(db or self.db, "SELECT id FROM vectors ORDER BY id")]

    def test_meaning_finds_what_words_cannot(self):
        self.assertEqual(self.texts("inject", "--related", "zymurgy"), [])
        self.assertEqual(self.turn_on(), 2)
        self.assertEqual(self.texts("inject", "--related", "zymurgy"), ["Brews mead"])
        self.assertEqual({path for path, _ in self.server.requests}, {"/v1/embeddings"})
        self.assertNotIn("Still waiting", self.server.texts_seen())
        self.ok("expire", 1)
        self.assertEqual(self.texts("inject", "--related", "zymurgy"), [])

    def test_a_model_that_rates_everything_alike_still_has_a_cut_off(self):
        def lifted(texts):
            status, body = self.server.vectors(texts)
            for item in body["data"]:
                item["embedding"] = [*memstore.unit_vector(item["embedding"]), 2.0]
            return status, body

        self.server.answer = lifted
        self.turn_on()
        self.assertEqual(self.texts("inject", "--related", "zymurgy"), ["Brews mead"])

    def test_only_what_becomes_live_and_related_requests_reach_the_server(self):
        self.turn_on()
        self.server.requests.clear()
        self.propose("Rows")
        for argv in (["inject", "bees"], ["list"], ["review"], ["show", 1], ["check"]):
            self.ok(*argv)
        self.add("Sings")
        self.ok("approve", 3)
        self.ok("supersede", 1, "Brews cider")
        self.assertEqual(self.server.texts_seen(), ["Sings", "Still waiting", "Brews cider"])
        self.assertEqual(self.vector_ids(), [2, 3, 5, 6])

    def test_a_bad_server_costs_a_warning_and_never_the_recall(self):
        self.turn_on()
        released = threading.Event()
        self.addCleanup(released.set)
        for cause, answer in {
            "HTTP 404": lambda _: (404, {"error": "no such model"}),
            "HTTP 307": lambda _: (307, b""),
            "not one vector": lambda _: (200, b"<html>"),
            "is not one vector": lambda _: (200, {"data": [{"embedding": [0.0] * 384}]}),
            "not of size 384": lambda _: (200, {"data": [{"embedding": [1, 2]}]}),
            "no answer|timed out": lambda _: released.wait(),
        }.items():
            self.server.answer = answer
            seconds = 0.1 if "no answer" in cause else 30
            with mock.patch.object(memstore, "RECALL_DEADLINE_SECONDS", seconds):
                result = self.ok("-q", "inject", "--related", "bees")
            self.assertEqual(result.out, "- Keeps bees [inferred]\n")
            self.assertRegex(result.err, f"warning: .*({cause})")
        self.assertEqual({path for path, _ in self.server.requests}, {"/v1/embeddings"})

    def test_a_server_that_is_down_loses_no_write(self):
        self.turn_on()
        self.server.stop()
        self.assertIn("the change is saved", self.ok("-q", "add", "Sings").err)
        self.assertEqual(self.texts("inject", "--related", "sing"), ["Sings"])
        self.refused("refused", "embed", "--model", "other")

    def test_an_entry_that_ends_meanwhile_is_not_sent(self):
        self.load(*(f"Hive {n}" for n in range(40)))
        vectors, sent = self.server.vectors, []

        def answer(texts):
            sent.extend(texts)
            if "Hive 0" in texts:
                sql(self.db, "UPDATE entries SET valid_until = '2020' WHERE text = 'Hive 39'")
            return vectors(texts)

        self.server.answer = answer
        self.turn_on()
        self.assertEqual(("Hive 38" in sent, "Hive 39" in sent), (True, False))

    def test_it_resumes_where_it_stopped(self):
        self.load(*(f"Hive {n}" for n in range(70)))
        vectors = self.server.vectors
        self.server.answer = lambda texts: (503, b"") if "Hive 40" in texts else vectors(texts)
        self.assertEqual(
            self.run_command("embed", "--url", self.server.url, "--model", "m").status, 2
        )
        self.server.answer = vectors
        result = self.ok("embed")
        self.assertEqual(result.out, "Embedded 41 entries.\n")
        self.assertIn("embedded 41 of 41", result.err)

    def test_a_text_too_long_for_the_server_is_cut(self):
        self.add("word " * 300)
        vectors = self.server.vectors
        self.server.answer = lambda ts: (500, b"") if max(map(len, ts)) > 400 else vectors(ts)
        self.assertEqual(self.turn_on(), 3)

    def test_another_model_starts_afresh_and_off_deletes(self):
        self.assertEqual([self.turn_on(), self.turn_on(), self.turn_on("other")], [2, 0, 2])
        self.ok("embed", "--off")
        self.assertEqual(self.vector_ids(), [])
        self.refused("embeddings are off", "embed")
        self.refused("not an address", "embed", "--url", "ftp://x", "--model", "m")

    def test_a_restore_does_not_turn_the_server_back_on(self):
        self.turn_on()
        copy = self.json("backup")["path"]
        self.ok("restore", copy)
        self.assertEqual(self.vector_ids(), [1, 2])
        self.ok("embed", "--off")
        self.ok("restore", copy)
        self.refused("embeddings are off", "embed")

    def test_forget_erases_vectors_from_snapshots_too(self):
        self.turn_on()
        ((signs, vector),) = sql(self.db, "SELECT signs, vector FROM vectors WHERE id = 1")
        self.ok("backup")
        self.ok("forget", "--id", 1)
        for file in self.db.parent.rglob("*.db"):
            self.assertEqual(self.vector_ids(file), [2])
            self.assertFalse(signs in file.read_bytes() or vector[:32] in file.read_bytes())

    def test_an_entry_forgotten_while_the_server_works_gets_no_vector(self):
        def forget_meanwhile(texts):
            if "Brews mead" in texts:
                self.run_process("forget", "--id", 1)
            return self.server.vectors(texts)

        self.server.answer = forget_meanwhile
        self.turn_on()
        self.assertEqual(self.vector_ids(), [2])

    def test_requests_and_statements_get_their_own_prefixes(self):
        self.turn_on()
        prefixes = ["--query-prefix", "query: ", "--document-prefix", "passage: "]
        self.assertEqual(self.json("embed", *prefixes)["embedded"], 2)
        self.server.requests.clear()
        self.add("Rows")
        self.ok("inject", "--related", "oars")
        self.assertEqual(self.server.texts_seen(), ["passage: Rows", "query: oars"])

    def test_prefixes_stay_with_their_model(self):
        self.ok("embed", "--url", self.server.url, "--model", "e5", "--query-prefix", "query: ")
        for model, sent in {"e5": "query: oars", "other": "oars"}.items():
            self.turn_on(model)
            self.ok("inject", "--related", "oars")
            self.assertEqual(self.server.texts_seen()[-1], sent)

    def test_a_key_comes_from_the_environment_and_is_neither_stored_nor_shown(self):
        self.server.authorization = "Bearer zq-right"
        self.refused("MEMSTORE_EMBED_KEY", "embed", "--url", self.server.url, "--model", "m")
        os.environ["MEMSTORE_EMBED_KEY"] = "zq-right\n"
        self.assertEqual((self.turn_on(), self.files_holding("zq-right")), (2, []))
        os.environ["MEMSTORE_EMBED_KEY"] = "zq-wrong"
        self.assertRegex(self.ok("inject", "--related", "bees").err, r"(?s)\A(?!.*zq-).*401")

    def test_an_edited_entry_is_embedded_again(self):
        self.turn_on()
        self.ok("edit", 2, "--text", "Brews mead too")
        self.assertEqual(self.vector_ids(), [1, 2])
        self.assertEqual(self.server.texts_seen()[-1], "Brews mead too")

    def test_no_proxy_is_used(self):
        proxy = EmbeddingServer()
        self.addCleanup(proxy.stop)
        os.environ.update(http_proxy=proxy.url, HTTP_PROXY=proxy.url, no_proxy="", NO_PROXY="")
        self.assertEqual((self.turn_on(), proxy.requests), (2, []))

    def test_a_server_elsewhere_is_named_and_gets_nothing_sensitive(self):
        self.add("Has asthma")
        (self.db.parent / "sensitive.txt").write_text("mead")
        self.patch(mock.patch.object(memstore.Embedder, "is_local", False))
        result = self.ok("-q", "embed", "--url", self.server.url, "--model", "m")
        self.assertIn("not on this machine", result.err)
        self.add("Has debts")
        self.assertEqual(self.server.texts_seen(), [*memstore.UNRELATED_TEXTS, "Keeps bees"])

    def test_which_addresses_are_this_machine(self):
        hosts = {"localhost": True, "127.0.0.2": True, "[::1]": True, "127.0.0.1.example": False}
        for host, local in hosts.items():
            self.assertEqual(memstore.Embedder(f"http://{host}:1/", "m").is_local, local)


@unittest.skipUnless(os.environ.get("MEMSTORE_TEST_EMBED_URL"), "needs a real embedding server")
class RealServer(StoreTest):
    def test_meaning_finds_what_words_cannot(self):
        self.load("Operator keeps bees", "Operator repairs violins", "word " * 390)
        url, model = (os.environ[f"MEMSTORE_TEST_EMBED_{name}"] for name in ("URL", "MODEL"))
        self.assertEqual(self.json("embed", "--url", url, "--model", model)["embedded"], 3)
        self.assertEqual(self.ids("inject", "--related", "when is honey harvested?")[0], 1)
