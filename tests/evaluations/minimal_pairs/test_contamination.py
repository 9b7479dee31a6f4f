from helpers import STORE, run_stages, write_jsonl, write_study


def test_contamination_is_found_in_scripts_without_spaces():
    texts = [f"埋め草の{n}番です。" for n in range(200)]
    texts += ["昨日は雨で猫が寝ていた。今日は晴れ。", "เขาบอกว่าแมวกินปลาทุกวัน", "İKİ IRMAK VAR."]
    good = ["猫が寝ていた。", "แมวกินปลา", "iki ırmak var .", "猫が寝て。", "แมวก"]
    pairs = write_jsonl("p.jsonl", ({"good": text, "bad": "猫を寝ていた。"} for text in good))
    study = write_study(
        corpus={"files": write_jsonl("corpus.jsonl", ({"text": text} for text in texts))},
        evaluate={"own": {"files": pairs}},
        arms={"raw": {"mix": {"raw": 1}}},
        train={"tokens": 256},
    )
    found = STORE.summary(run_stages(study).contamination[0])
    assert (found["examples"], found["bad_found"]) == (good[:3], 0)


def test_contamination_finds_planted_sentences():
    texts = [f"Filler number {n} goes here." for n in range(200)] + ["Well.  THE cat\nsleeps. Yes."]
    pairs = [
        ("The cat sleeps.", "The cat sleep."),
        ("He cat sleeps.", "Filler number 7 goes here."),
    ]
    study = write_study(
        corpus={"files": write_jsonl("corpus.jsonl", ({"text": text} for text in texts))},
        evaluate={
            "own": {"files": write_jsonl("p.jsonl", ({"good": g, "bad": b} for g, b in pairs))}
        },
    )
    found = STORE.summary(run_stages(study).contamination[0])
    assert (found["found"], found["bad_found"], found["examples"]) == (1, 1, [pairs[0][0]])
