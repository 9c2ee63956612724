"""Good input for each reader, which one test checks and others build on."""

import codecs
import json

# A stored text, words that find it, and words that must not.
SEARCHES = [
    ("Can't use wi-fi on v2.5", "wi-fi wifi can't can’t v2.5 2.5", 'NOT " can 2 sci-fi * -'),
    ("Writes C++ daily", "c++ C++,", "c c#"),
    ("Writes C# daily", "c#", "c c++"),
    ("Runs kernel 6.10.2", "6.10 6.10.2", "6.1 6 10"),
    ("Has 6 cats and 10 dogs, 6.100 in all", "cat 6", "6.10"),
    ("Deploys node.js", "node.js NODE js deploy deploying", "next.js dep"),
    ("Sets max_line_length", "max_line_length length", "min_line"),
    ("我每天喝绿茶", "绿茶 茶 请问我平时喝绿茶吗", "红茶"),
    ("京都でコーヒーを飲みます", "京都 コーヒー 飲む", "東京都 コート"),
    ("녹차를 좋아해요", "녹차 녹차는", "홍삼"),
    ("ฉันชอบกาแฟมาก", "กาแฟ", "การบ้าน"),
    ("मुझे चाय पसंद है", "चाय", "चार"),
    ("Café in Łódź, Straße 5", "cafe CAFÉ lodz strasse", "caf"),
    ("Любит чай", "ЧАЙ", "кофе"),
    ("Went running with the children", "go runs runn child", "rung"),
    ("Studies universities", "studying studied university universi", "universe"),
    ("Hoped to bake boxes", "hope hoping baking box", "hop hopping"),
    ("Used a car", "use using cars", "care"),
    ("Operator's bees 🐝", "operator bee 🐝", "been"),
]

# A moment, and its spellings on 1 March 2026.
SPELLINGS = {
    "2026-04-02T00:00:00Z": """2026-04-02 | 2026/04/02 | 2026.4.2 | 20260402 | 2 Apr 2026
        | April 2, 2026 | Thursday, 2nd of April 2026 | 02-APR-2026 | 2026年4月2日""",
    "2026-04-02T09:30:00Z": """2026-04-02T09:30:00Z | 2026-04-02 09:30 | 2026-04-02t09:30:00.123456
        | 2026-04-02T11:30:00+02:00 | 2026-04-01T23:30-1000 | 9:30 am on 2 April, 2026
        | Thu Apr  2 09:30:00 2026 | 20260402T093000Z | 2026-04-02 09:30:00 UTC
        | 2026-04-02T15+05:30""",
    "2026-04-25T12:05:00Z": "25/04/2026 12:05 pm | 4/25/2026 12:05",
    "2026-04-04T00:00:00Z": "04/04/2026",
    "2026-02-28T12:00:00Z": "12h",
    "2025-03-01T00:00:00Z": "1y",
}

# Two proposals, and the forms in which a file may hold them.
ITEMS = [
    {"text": "Operator likes crème brûlée", "quote": "so 好", "source_id": "412", "importance": 3},
    {"text": "Operator wants no emoji", "quote": "stop it", "kind": "correction"},
]
CLEAN = json.dumps(ITEMS, ensure_ascii=False, indent=1)
LINES = "".join(json.dumps(item) + "\n" for item in ITEMS)
FORMS = {
    "BOM": codecs.BOM_UTF8 + CLEAN.encode(),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 LE without a BOM": CLEAN.encode("utf-16-le"),
    "UTF-16 BE": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "JSON Lines": LINES + "\n",
    "wrapped": f'{{"version": 1, "memories": {CLEAN}}}',
    "fenced": f"\n```json\n{CLEAN}\n```\n",
    "fenced lines": f"~~~\r\n{LINES}~~~",
    "other case": CLEAN.replace('"text"', '" Text"').replace('"correction"', '" CORRECTION "'),
    "importance as text": CLEAN.replace(": 3", ': "3"'),
    "importance as a float": CLEAN.replace(": 3", ": 3.0"),
    "source as a number": CLEAN.replace('"412"', "412"),
    "nulls": CLEAN.replace('"stop it"', '"stop it", "importance": null, "origin": null'),
    "keys a file can't set": CLEAN.replace(
        '"stop it"', '"stop it", "id": 9, "status": "approved", "shared": 1, "created": "x"'
    ),
}

# Cues for two entries, and the replies in which models give them.
CUES = {1: ["honey", "hive", "wax"], 2: ["evening", "group", "town"]}
NOTES = [{"id": n, "sensitive": n == 2, "cues": " ".join(cues)} for n, cues in CUES.items()]
ANSWER = "".join(json.dumps(item) + "\n" for item in NOTES)
DRAFT = '{"id": 1, "sensitive": true, "cues": "wrong"}\n3: wrong, early, guess\n'
SPINNER = "\x1b[?25l\x1b[1G⠙ \x1b[K\x1b[?25h\x1b[?25l\x1b[1G⠹ \x1b[K\x1b[2K\x1b[1G"
REPLIES = {
    "plain": ANSWER,
    "prose": f"Sure! Here are {{2}}:\n\n{ANSWER}\n3. Tell me, if you like, what else you need.",
    "fence": f"```json\n{ANSWER}```",
    "think tags": f"<think>\n{DRAFT}</think>\n{ANSWER}",
    "no opening think tag": f"{DRAFT}</think>{ANSWER}",
    "Ollama's thinking": f"Thinking...\n{DRAFT}...done thinking.\n\n{ANSWER}",
    "thinking after a spinner": f"{SPINNER}Thinking...\n{DRAFT}...done thinking.\n\n{ANSWER}",
    "Mistral's thinking": f"[THINK]\n{DRAFT}[/THINK]{ANSWER}",
    "spinner": f"{SPINNER}{ANSWER}\x1b[?25h",
    "wrapped": ANSWER.replace("hive", "hi\x1b[2D\x1b[K\nhive"),
    "Windows": ANSWER.replace("\n", "\r\n").encode("utf-16"),
    "a bad byte": b"caf\xe9\n" + ANSWER.encode(),
    "cut line": ANSWER + '{"id": 3, "sensitive": false, "cues": "oar, river, boat, ri',
    "cut thinking": f"{ANSWER}<think>\n{DRAFT}",
    "one document": json.dumps({"notes": NOTES}, indent=2),
    "cut document": json.dumps([*NOTES, {"id": 3, "cues": ["oar", "river"]}])[:-9],
    "by id": json.dumps({n: {"cues": CUES[n], "sensitive": n == 2} for n in CUES}, indent=1),
    "all in quotes": ANSWER.replace("false", '"no"').replace("true", '"yes"').replace("1", '"1"'),
    "ids with a point": ANSWER.replace("1,", "1.0,"),
    "trailing commas": ANSWER.replace("}", ",},"),
    "a second thought on the flag": ANSWER + json.dumps({"id": 2, "cues": CUES[2]}),
}
LISTS = ["1: honey, hive, wax", "- **Note 1:** honey, hive, wax.", "| 1 | honey, hive, wax |"]
