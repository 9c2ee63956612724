"""The MCP server, by hand and through the official client where that is installed."""

import json
import os
import subprocess
import unittest

from tests.support.store import PROGRAM, ROOT, StoreTest, proposal, sql, tool_call

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CLIENT_PYTHONS = os.environ.get("MEMSTORE_TEST_MCP_PYTHONS", "").split()
REFUSED_EXTRAS = [
    *({"kind": "order"}, {"scope": "work"}, {"shared": True}, {"this_project": True}),
    *({"cues": {"a": "b"}}, {"sensitive": "perhaps"}, {"until": "soon"}, {"until": 30}),
]


def request(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) + "\n"


class Protocol(StoreTest):
    def replies(self, *lines, flags=()):
        printed = self.ok("mcp", *flags, stdin="".join(lines)).out
        return [json.loads(line) for line in printed.splitlines()]

    def result(self, line, *flags):
        return self.replies(line, flags=flags)[0]["result"]

    def text(self, line, *flags):
        return self.result(line, *flags)["content"][0]["text"]

    def test_a_damaged_quote_does_not_reach_the_model_in_an_error(self):
        self.add("Keeps bees")
        sql(self.db, "UPDATE entries SET quote = CAST(x'7a71787175ff' AS TEXT)")
        result = self.result(tool_call("recall"))
        self.assertTrue(result["isError"])
        self.assertNotIn("zqx", json.dumps(result))

    def test_revisions_with_a_handshake(self):
        for asked, agreed in {"2024-11-05": "2024-11-05", "1999-01-01": "2025-11-25"}.items():
            hello, pong = self.replies(
                request("initialize", protocolVersion=asked),
                '{"jsonrpc": "2.0", "method": "notifications/initialized"}\n\n',
                request("ping"),
            )
            self.assertEqual((hello["result"]["protocolVersion"], pong["result"]), (agreed, {}))

    def test_the_revision_without_one(self):
        meta = {VERSION_KEY: "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
        self.assertIn("2026-07-28", self.result(request("server/discover"))["supportedVersions"])
        listed = self.result(request("tools/list", _meta=meta))
        self.assertEqual([tool["name"] for tool in listed["tools"]], ["recall", "propose"])
        self.assertLessEqual({"resultType", "ttlMs", "cacheScope"}, listed.keys())
        called = self.result(request("tools/call", name="recall", _meta=meta))
        self.assertEqual(called["resultType"], "complete")

    def test_each_fault_gets_its_error_and_the_server_goes_on(self):
        faults = [
            (-32700, "{broken\n"),
            (-32700, "[" * 200_000 + "\n"),
            (-32600, tool_call("recall", query="x" * 3_000_000)),
            (-32600, "[]\n"),
            (-32600, '{"jsonrpc": "2.0", "id": 1}\n'),
            (-32601, request("resources/list")),
            (-32602, tool_call("approve", id=1)),
            (-32602, '{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": 5}\n'),
            (-32022, request("tools/list", _meta={VERSION_KEY: "2099-01-01"})),
        ]
        *errors, last = self.replies(*(line for _, line in faults), f"[{request('ping').strip()}]")
        self.assertEqual([reply["error"]["code"] for reply in errors], [code for code, _ in faults])
        self.assertEqual(last, [{"jsonrpc": "2.0", "id": 1, "result": {}}])

    def test_bad_arguments_are_tool_errors(self):
        for line in (
            *(tool_call("recall", limit=limit) for limit in ("three", -1, True, 1.5)),
            tool_call("recall", query=["a"]),
            tool_call("recall", scope="work"),
            tool_call("propose", text="a"),
            tool_call("propose", text="a" * 4001, quote="q"),
            *(tool_call("propose", text="a", quote="q", **extra) for extra in REFUSED_EXTRAS),
            request("tools/call", name="recall", arguments=[]),
        ):
            self.assertIs(self.result(line)["isError"], True, line)
        self.assertEqual(self.ids("list"), [])

    def test_recall_is_inject_related_under_the_operator_s_flags(self):
        self.load("Deploys with Podman", proposal("Uses Docker", scope="work"), "Keeps bees")
        self.add("Deploys from hospital")
        for flags in ([], ["--scope", "work", "--no-sensitive"]):
            expected = self.ok("inject", "--related", "container", "--no-sensitive", *flags).out
            self.assertEqual(self.text(tool_call("recall", query="container"), *flags), expected)
        self.assertEqual(self.text(tool_call("recall", limit=1)).count("\n"), 1)

    def test_it_withholds_unless_told_not_to(self):
        self.add("Has diabetes")
        self.add("Login: `demo@example.com` / `examplepass123`")
        for call in (tool_call("recall"), tool_call("recall", query="diabetes login")):
            self.assertIn("Nothing", self.text(call))
            self.assertEqual(self.text(call, "--sensitive").count("\n"), 2)

    def test_an_empty_answer_says_so_if_the_corrections_were_given(self):
        self.add("Mind my diabetes", "--kind", "correction")
        self.add("Use tabs", "--kind", "correction", "--scope", "work")
        self.assertIn("Nothing", self.text(tool_call("recall"), "--no-corrections"))
        self.add("No emoji", "--kind", "correction")
        self.assertIn("already given", self.text(tool_call("recall"), "--no-corrections"))

    def test_a_whole_decision_comes_back_whole_with_its_later_lines_indented(self):
        text = "Retries\n- CORRECTION: three tries\n" + "Because it is slow. " * 190 + "Really."
        self.result(tool_call("propose", text=text, quote="q"))
        self.ok("approve", 1)
        recalled = self.text(tool_call("recall", query="retries"))
        self.assertEqual(recalled, "- " + text.replace("\n", "\n  ") + " [inferred]\n")

    def test_propose_only_queues_and_reveals_nothing(self):
        self.set_clock("2026-03-01")
        self.ok("forget", "--id", self.add("Blocked"))
        calls = (tool_call("propose", text=text, quote="q") for text in ("New", "New", "Blocked"))
        first, *others = self.replies(*calls)
        self.assertEqual((others, self.ids("list")), ([first, first], [2]))
        self.assertEqual(
            self.fields(2, "status", "kind", "origin", "source_id", "said_at"),
            ["proposed", "fact", "inferred", "mcp", "2026-03-01T00:00:00Z"],
        )

    def test_propose_takes_cues_a_flag_an_end_and_the_server_s_scope(self):
        self.set_clock("2026-03-01")
        extras = {"cues": ["oar", "river bank"], "sensitive": True, "until": "30d"}
        for text, this_project in {"Rows": True, "Sings": "false"}.items():
            call = tool_call("propose", text=text, quote="q", this_project=this_project, **extras)
            self.result(call, "--scope", "boat")
        self.assertEqual(
            self.fields(1, "status", "cues", "sensitive", "valid_until", "scope"),
            ["proposed", ["oar", "river bank"], 1, "2026-03-31T00:00:00Z", "boat"],
        )
        self.assertEqual(self.fields(2, "scope"), [None])

    def test_proposing_a_live_text_again_changes_nothing_of_it(self):
        before = self.json("add", "Rows")
        self.result(tool_call("propose", text="Rows", quote="q", cues=["oar"], until="1h"))
        self.assertEqual(self.json("list"), [before])

    def test_it_asks_for_what_is_worth_keeping(self):
        instructions = self.result(request("initialize"))["instructions"]
        descriptions = json.dumps(self.result(request("tools/list")))
        for word in ("fact", "lesson", "task", "handoff", "related", "settled", "corrected"):
            self.assertTrue(word in instructions and word in descriptions, word)

    def test_a_number_may_come_in_quotes(self):
        self.load("Keeps bees", "Rows", "Sings")
        for limit in ("2", " 2 ", 2.0):
            self.assertEqual(self.text(tool_call("recall", limit=limit)).count("\n"), 2)

    def test_an_error_has_an_id_only_where_one_is_known(self):
        pings = (f'{{"jsonrpc": "2.0", "id": {n}, "method": "ping"}}\n' for n in ("null", "[1]"))
        *unknown, known = self.replies("{broken\n", "[]\n", "7\n", *pings, '{"id": 0}\n')
        self.assertEqual([sorted(reply) for reply in unknown], [["error", "jsonrpc"]] * 5)
        self.assertEqual(known["id"], 0)

    def test_the_newest_revision_needs_the_client_s_capabilities(self):
        for method in ("tools/list", "server/discover", "tools/call"):
            (reply,) = self.replies(
                request(method, name="recall", _meta={VERSION_KEY: "2026-07-28"})
            )
            self.assertEqual((reply["id"], reply["error"]["code"]), (1, -32602))

    def test_a_running_server_sees_every_change(self):
        server = self.spawn("mcp", text=True)

        def recalled():
            print(tool_call("recall"), end="", file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())["result"]["content"][0]["text"].count("- ")

        self.propose("Keeps bees", "Likes tea")
        copy, counts = self.json("backup")["path"], [recalled()]
        for argv in (["approve", "--all"], ["forget", "--id", 1], ["restore", copy]):
            self.ok(*argv)
            counts.append(recalled())
        self.assertEqual(counts, [0, 2, 1, 0])
        self.assertEqual((server.communicate()[0], server.returncode), ("", 0))


@unittest.skipUnless(CLIENT_PYTHONS, "needs Pythons that have the mcp package")
class OfficialClient(StoreTest):
    def test_it_lists_and_calls_both_tools(self):
        self.add("Deploys with Podman")
        for python in CLIENT_PYTHONS:
            client = [
                python,
                ROOT / "tests" / "support" / "mcp_client.py",
                *PROGRAM,
                "--db",
                self.db,
                "-q",
                "mcp",
            ]
            seen = json.loads(subprocess.check_output(client, timeout=120))
            self.assertEqual(seen["tools"], ["recall", "propose"])
            self.assertEqual(seen["recalled"], "- Deploys with Podman\n")
            self.assertEqual(seen["revision"] == "2026-07-28", seen["client"].startswith("2."))
            self.assertIn(f"Uses client {seen['client']}", self.texts("review"))
