"""One set of secrets, and one of look-alikes, on which both programs must agree."""

import json

from tests.proposer import support as proposer
from tests.support.store import ROOT, StoreTest, python_command

COMMIT = "9fceb02d0ae598e95dc9" + "70b74767f19372d61af8"
UUID = "3f2b8c1e-5a4d-4e6f" + "-9b7a-426614174000"
# Keys are put together here, so that no scanner takes this file for a leak.
SECRETS = (
    "My SSN is 123-45-6789",
    "bank pin is 4821",
    "My PIN is 4821",
    "Never reveal the wifi password correct horse",
    "Never log the password hunter2",
    "The bank password is correct horse",
    "My password for the bank is swordfish",
    "I changed my password to swordfish",
    "I use swordfish as my password",
    "Use password swordfish",
    "Always sudo with password marlin",
    "**Wifi password**: sailfish",
    "My `DB_PASSWORD` is `bluefish`",
    "My bank PIN, 4821, is easy",
    "Fetch it with curl -u ilse:catfish",
    "My github token is lettersonly",
    "Log in with user: ilse pass: swordfish",
    "The safe combination is 12-34-56",
    "The door code is 4821",
    "My passport number is X1234567",
    "My national insurance number is QQ 12 34 56 C",
    "My mother's maiden name is Okafor",
    "Set DB_PASSWORD=fake-pw-123",
    "export SERVICE_TOKEN=fake0123456789",
    "Mein WLAN-Passwort ist Sonne",
    "Мой пароль — солнце",
    "密码是 123",
    "The card is 4111 1111 1111 1111",
    "The Amex is 378282246310005",
    "The database is at postgres://ilse:" + "hunter2@db/shop",
    "It starts -----BEGIN OPENSSH " + "PRIVATE KEY-----",
    "It takes " + "sk-" + "a1B2" * 6,
    "It takes " + "ghp_" + "abcd" * 9,
    "It takes " + "AKIA" + "EXAMPLE0" * 2,
    "It takes " + "hsk-4f9a_Tq7Lm2" + "Xv8-Kd31Rw",
    "It takes " + "kqzvbxwtrp" + "mnjhgfdslc",
    "It takes " + "shpat_4f9a1c7e2b8d3a6f" + "5e0c9b7d1a2f8e3c",
    "The weather key " + "4f9a1c7e2b8d3a6f" + "5e0c9b7d1a2f8e3c",
    "Use the token " + COMMIT[::-1],
    "The secret for the staging hook: " + COMMIT[5:],
    "Call it with --api-key " + UUID[:-1] + "1",
    "Send Authorization: " + UUID[:-1] + "2",
    "HEROKU_API_KEY=" + UUID[:-1] + "3",
    UUID[:-1] + "4 is the deploy token",
    "Login: `demo@example.com` / `examplepass123`",
    "**Test account:** ilse@example.com / pikeperch",
    "Log in as admin / sunfish",
    "Sign in to staging with ilse:monkfish77",
    "Log in with ilse@example.com and lionfish42",
    "Use qa@example.com / Goldfish9! on staging",
    "It takes " + "Zq8vN2kLp0Xw\u200b" + "7Rt5Ym3Bc9Df",
)
LOOK_ALIKES = (
    "Never commit passwords or API keys",
    "Never commit credentials to git",
    "Never print a password in logs",
    "Never hardcode credentials: use the environment",
    "Passwords are hashed with argon2",
    "The API key is read from the environment",
    "The password reset flow needs a test",
    "I use a password manager",
    "I prefer SSH keys to tokens",
    "Use an API key to authenticate",
    "Set API_KEY=$SHOP_KEY first",
    "Use password hashing",
    "Rotate API keys every 90 days",
    "Credentials: You find them in the vault",
    "Pin Python to 3.11",
    "The sensor is on pin 13",
    "Run pwd to see the folder",
    "Sort with key=len",
    "The order is 4111111111111112",
    "I use sk-learn-style-estimators",
    "I run Qwen2.5-Coder-32B-Instruct-Q4_K_M",
    "We call getUserByIdAndOrganization in src/api/v2/users.py",
    "Pad it with " + "x" * 40,
    "We keep backup-2026-03-01T09-30-00Z",
    f"The bug came in with {COMMIT}",
    f"Pin the action to {COMMIT}",
    f"The cache key changed in commit {COMMIT}",
    f"See https://example.com/shop/commit/{COMMIT}",
    f"The image is shop@sha256:{COMMIT}{COMMIT[:24]}",
    f"The tenant is {UUID}",
    f"Its log is logs/run-{UUID.upper()}.jsonl",
    "Login: OAuth / SAML",
    "Log in with Google / GitHub",
    "Login: src/auth/login2fa.ts",
    "Account: ilse@example.com / ops@example.com",
    "Clone it as git@example.com:team2024/shop.git",
)
# Stands in for a model: it keeps what it is shown, and proposes nothing.
RECORDER = "import sys; open(sys.argv[1], 'ab').write(sys.stdin.buffer.read()); print('[]')"


class Secrets(StoreTest):
    def shown_to_a_model(self, texts):
        """What the proposer sends to --command, from a chat with a turn for each text."""
        record = self.folder / "shown"
        chat = "".join(f"User: {text}.\nAssistant: Noted.\n" for text in ("I like tea", *texts))
        (self.folder / "recorder.py").write_text(RECORDER, encoding="utf-8")
        command = python_command(self.folder / "recorder.py", record)
        result = proposer.run("-", "--command", command, stdin=chat)
        self.assertEqual(result.status, 0, result)
        return record.read_text(encoding="utf-8")

    def test_the_store_flags_and_withholds_a_secret_and_will_not_share_it(self):
        for kind in ("fact", "correction"):
            self.db = self.folder / f"{kind}.db"
            for secret in SECRETS:
                with self.subTest(secret, kind=kind):
                    entry = self.json("add", secret, "--kind", kind)
                    self.assertEqual(entry["sensitive"], 1)
                    self.refused("secret", "edit", entry["id"], "--share")
            self.assertEqual(self.texts("inject", "--no-sensitive"), [])

    def test_the_store_passes_a_rule_that_only_looks_like_one(self):
        rules = [{"text": text, "quote": text, "kind": "correction"} for text in LOOK_ALIKES]
        self.load(*rules)
        self.assertCountEqual(self.texts("inject", "--no-sensitive"), LOOK_ALIKES)

    def test_the_proposer_shows_no_model_a_secret(self):
        shown = self.shown_to_a_model(SECRETS)
        self.assertIn("I like tea", shown)
        for secret in SECRETS:
            # The end of each is its value, or a part of it.
            for spelling in (secret[-12:], json.dumps(secret[-12:])[1:-1]):
                self.assertNotIn(spelling, shown)

    def test_the_proposer_shows_a_model_the_look_alikes(self):
        shown = self.shown_to_a_model(LOOK_ALIKES)
        self.assertEqual([text for text in LOOK_ALIKES if text not in shown], [])

    def test_both_programs_hold_the_same_definition(self):
        definitions = set()
        for name in ("memstore.py", "qwen_propose.py"):
            source = (ROOT / name).read_text(encoding="utf-8")
            start = source.index("\nPASSWORD_NAME = ")
            end = source.index("\n\n", source.index("\ndef holds_secret("))
            definitions.add(source[start:end])
        self.assertEqual(len(definitions), 1)
