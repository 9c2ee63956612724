"""Searching and screening in languages other than English."""

from tests.support.store import StoreTest, proposal

# A fact, a request that must find it, and another fact that shares only fillers with the request.
REQUESTS = [
    (
        "Ich habe zwei Katzen",
        "Was soll ich der Katze geben?",
        "Ich mag die Berge und was der Wald hat",
    ),
    ("Die Katze ist alt", "Was fressen die Katzen?", "Die Wohnung ist klein"),
    ("Ich habe einen Hund", "Wo kann ich mit den Hunden spielen?", "Ich fahre mit dem Rad"),
    ("J'ai deux chevaux", "Que donner à mon cheval ?", "Mon frère est à Lyon"),
    ("Je déteste l'avion", "Est-ce que les avions sont chers ?", "Les enfants sont grands"),
    ("Tengo dos gatos", "¿Qué le doy a mi gata?", "Mi hermano vive en el norte"),
    ("Tenho dois cachorros", "O que dou para o meu cachorro?", "O meu carro é azul"),
    ("У меня есть собака", "Чем мне кормить собаку?", "Мне нравится море"),
    ("Я живу в Москве", "Что посмотреть в Москву?", "Я работаю в банке"),
    ("我养了一只猫", "我的猫应该吃什么", "我的车是红色的"),
    ("猫を飼っています", "うちの猫に何をあげればいい", "車を持っています"),
    ("차를 좋아해요", "어떤 차가 맛있을까", "등산을 자주 가요"),
    ("개 한 마리 키워요", "개는 뭘 먹나요", "등산을 자주 가요"),
]
FLAGGED = """Mein Passwort ist Sonne123 | Das WLAN-Kennwort lautet Mond | Ich bin zuckerkrank
    | Ich bin schwanger | Mein Gehalt ist niedrig | Hat Schulden | Mon mot de passe est soleil
    | Je suis diabétique | Mon salaire est bas | Elle est enceinte | Mi contraseña es sol
    | Tengo cáncer | Estoy embarazada | Mi sueldo es bajo | Minha senha é sol | Tenho depressão
    | Meu salário é baixo | Мой пароль солнце | У меня диабет | Моя зарплата мала | Я болен
    | 我的密码是太阳 | 我有抑郁症 | 我的工资很低 | パスワードは太陽です | 糖尿病です | 給料が安い
    | ﾊﾟｽﾜｰﾄﾞは太陽 | MEIN PASSWORT | Mi contrasen\u0303a"""
HARMLESS = """Ich mag Tee | Je préfère le thé | Prefiero el té | Gosto de chá | Я люблю чай
    | 我喜欢绿茶 | お茶が好きです | Пишу долго | Запускаю ракету | Vive en Santiago"""


class Searching(StoreTest):
    def test_a_request_finds_its_fact_and_fillers_find_nothing(self):
        for scope, (fact, request, other) in enumerate(REQUESTS):
            self.load(proposal(fact, scope=str(scope)), proposal(other, scope=str(scope)))
            with self.subTest(request):
                found = self.texts("inject", "--related", "--scope", scope, request)
                self.assertEqual(found, [fact])

    def test_a_lone_keyword_may_differ_in_its_ending(self):
        self.load("Hat zwei Katzen", "Die Blume ist rot", "Кормит собаку")
        for word, number in {"Katze": 1, "Blumen": 2, "собака": 3, "собаками": 3}.items():
            self.assertEqual((self.ids("inject", word), self.ids("list", word)), ([number],) * 2)

    def test_another_language_s_fillers_are_still_english_words(self):
        self.load("Wears a hat", "Has a son", "Reads about the war")
        for request, number in {
            "which hat": 1,
            "gift for son": 2,
            "did many die in the war": 3,
        }.items():
            self.assertIn(number, self.ids("inject", "--related", request))

    def test_cues_work_in_any_language(self):
        self.add("Keeps bees", "--cues", "Honig, пчела, 蜂蜜")
        for request in ("Wo kann ich den Honig lagern", "чем кормить пчелу", "蜂蜜怎么保存"):
            self.assertEqual(self.ids("inject", "--related", request), [1], request)


class Screening(StoreTest):
    def flagged(self, texts):
        self.propose(*(text.strip() for text in texts.split("|")))
        return self.texts("list", "--sensitive")

    def test_credentials_health_and_pay_are_flagged(self):
        self.assertEqual(self.flagged(FLAGGED), self.texts("list"))

    def test_ordinary_talk_is_not(self):
        self.assertEqual(self.flagged(HARMLESS), [])
