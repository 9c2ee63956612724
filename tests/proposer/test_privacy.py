"""What is never written: turns the operator withdrew, role play, and credentials."""

from tests.proposer import exports
from tests.proposer.server import ServerTestCase
from tests.proposer.support import run, texts

BEFORE, PRIVATE, AFTER = "I work as a baker.", "I have asthma.", "I prefer tea."
KEPT = ["Operator works as a baker", "Operator prefers tea"]
# Put together here, so that no scanner takes this file for a leak.
SECRETS = (
    "DB_PASSWORD=fake-pw-123",
    "bank password is correct horse",
    "PIN is 4821",
    "github token is lettersonly",
    "key is " + "sk-" + "a1B2" * 6,
    "deploy thing is " + "ghp_" + "abcd" * 9,
    "AWS id is " + "AKIA" + "EXAMPLE0" * 2,
    "database lives at postgres://ilse:" + "hunter2@db/shop",
    "service takes " + "hsk-4f9a_Tq7Lm2" + "Xv8-Kd31Rw",
    "service takes " + "zzQpLxWvRt" + "KbNmHgFdSj",
    "service takes " + "kqzvbxwtrp" + "mnjhgfdslc",
    "card is 4111 1111 1111 1111",
    "Amex is 378282246310005",
)


class OptOutTests(ServerTestCase):
    def assert_withheld(self, *turns):
        self.assertEqual(texts(BEFORE, *turns, AFTER), KEPT)
        self.server.chats.clear()
        self.ask(BEFORE, *turns, AFTER)
        self.assertEqual(self.server.writing, [BEFORE, AFTER])

    def test_a_turn_that_says_not_to_save_it(self):
        for request in (
            "Don't save this.",
            "Please do not remember this:",
            "Off the record,",
            "Keep this private.",
            "Don’t add this to your memory.",
            "I don't want you to store this.",
            "This shouldn't be saved.",
        ):
            with self.subTest(request):
                self.assert_withheld(f"{request} {PRIVATE}")

    def test_the_request_is_known_in_each_language_whose_secrets_are(self):
        for request in (
            "Bitte nicht speichern:",
            "Speichere das bitte nicht.",
            "Merk dir das nicht.",
            "N'enregistre pas ça.",
            "Ne retiens pas ceci :",
            "No guardes esto.",
            "Por favor, no recuerdes eso:",
            "Não salve isso.",
            "Не сохраняй это.",
            "不要保存这个。",
            "请不要记住这条消息。",
            "これは保存しないでください。",
        ):
            with self.subTest(request):
                self.server.chats.clear()
                self.ask(f"{request} {PRIVATE}", AFTER)
                self.assertEqual(self.server.writing, [AFTER])

    def test_the_turn_before_when_the_request_points_back(self):
        for request in ("Don't save that.", "Actually, forget what I just said.", "Don't log it"):
            with self.subTest(request):
                self.assert_withheld(PRIVATE, request)

    def test_the_turn_after_when_the_request_points_ahead(self):
        self.assert_withheld("Don't save what I say next.", PRIVATE)

    def test_role_play_until_it_ends(self):
        turns = ["Let's roleplay.", "I work as a pirate.", "Stop the roleplay. I prefer tea."]
        self.assertEqual(texts(BEFORE, *turns), KEPT)

    def test_a_turn_that_narrates_a_story(self):
        for opening in ('"Get down," I hiss.', "*I bar the door*"):
            self.assertEqual(texts(BEFORE, f"{opening} I hate goblins.", AFTER), KEPT)

    def test_a_whole_conversation(self):
        self.assertEqual(texts(BEFORE, PRIVATE, "Please don't remember this conversation."), [])
        result = self.read([exports.chatgpt(BEFORE, AFTER, is_do_not_remember=True)])
        self.assertEqual(result.items, [])
        self.assertIn("2 asked not to save", result.stderr)

    def test_ordinary_talk_of_saving_withholds_nothing(self):
        for remark in (
            "Don't save this file yet.",
            "I don't remember that.",
            "Don't store the session in a cookie.",
            "Don't keep everything in one module.",
            "Don't forget that.",
            "Speichere die Datei nicht.",
            "No guardes este archivo.",
            "不要保存这个文件。",
        ):
            with self.subTest(remark):
                self.assertEqual(texts(BEFORE, f"{remark} {AFTER}"), KEPT)


class SecretTests(ServerTestCase):
    def test_neither_extractor_writes_a_secret(self):
        for secret in SECRETS:
            with self.subTest(secret):
                turn = f"Remember that my {secret}"
                for result in (self.read(exports.labelled(turn)), self.ask(turn)):
                    self.assertEqual(result.items, [])
                    self.assertIn("1 secret", result.stderr)

    def test_no_model_is_shown_a_secret_even_on_the_line_after_its_name(self):
        self.ask(f"{BEFORE} My PIN is 4821. {AFTER}\nThe wifi password:\nhorse staple\nThanks.")
        self.assertEqual(self.server.writing, [BEFORE, AFTER, "Thanks."])

    def test_no_model_is_shown_the_rest_of_a_secret(self):
        for turns in (
            ["Here is the token:\nabc-def"],
            ["my wifi password for home\nis correct horse"],
            ['My password is "one. two three".'],
            [f"-----BEGIN {'PRIVATE'} KEY-----\n{'Ab1+' * 16}\nZm9v==\n-----END PRIVATE KEY-----"],
            ["Mein Kennwort ist Sonne123"],
            ["Мой пароль — солнце"],
        ):
            with self.subTest(turns):
                self.server.chats.clear()
                self.ask(BEFORE, *turns, AFTER)
                self.assertEqual(self.server.writing, [BEFORE, AFTER])

    def test_no_model_is_shown_a_secret_that_the_assistant_asked_for(self):
        chat = f"User: {BEFORE}\nAssistant: What is the password?\nUser: hunter\n"
        result = run("-", "--url", self.server.url, stdin=chat)
        self.assertEqual(self.server.writing, [BEFORE])
        self.assertIn("1 secret", result.stderr)

    def test_talk_about_credentials_is_no_secret(self):
        for turn in (
            "I use a password manager.",
            "I prefer SSH keys to tokens.",
            "Never commit credentials to git.",
            "I use Qwen3-8B-Instruct-GGUF-Q4_K_M.",
            "Remember that we call getUserByIdAndOrganization in src/api/v2/users.py.",
        ):
            self.assertEqual(len(texts(turn)), 1, turn)
