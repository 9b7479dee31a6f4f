"""Speech as a corpus, repeated documents, and plain spelling."""

import gzip
import re
import textwrap
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import RAW, STORE, jobs_of, run_stages, write_file, write_jsonl, write_study
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import l2tlab as package
from l2tlab.core.errors import UserError
from l2tlab.data.encoding import FastTokenizer
from l2tlab.data.schema import Sharding
from l2tlab.data.shards import held_out_texts, training_texts
from l2tlab.data.sources import read_documents
from l2tlab.data.spelling import PLAIN, respelt
from l2tlab.data.tokenizer import load_vocabulary
from l2tlab.objectives.documents import Document
from l2tlab.objectives.language import load_language
from l2tlab.study.graph import plan_at

SPEECH = ["see the kitten .", "where did it go ?", "what a mess", "Oh no !", "is that yours ?"]
CHAT = """@UTF8
@Begin
@Participants:\tCHI Target_Child , MOT Mother , FAT Father
*MOT:\twhere's (.) the [/] the choo+choo ?
%mor:\tpro:wh|where~v|be det|the n|train ?
*CHI:\tMummy ‡ there ↑ !
*FAT:\t&-um I think it went
\tunder the +...
*MOT:\tyou xxx it .
*MOT:\t0 [=! laughs] .
@End
"""
PROSE = (
    "The miller had three daughters, and the youngest of them kept the geese on the common beyond "
    "the river. Every morning she drove them over the bridge, and every evening she counted them "
    "home again before it grew dark."
)


def sentences(text, utterances="auto"):
    return [text[a:b] for a, b in Document(text, load_language("en", utterances)).sentences]


def test_a_line_end_ends_an_utterance_but_not_a_wrapped_line():
    assert sentences("\n".join(SPEECH)) == SPEECH
    even = ["shall we put the red one over there", "now you put the blue one on the top"] * 2
    assert sentences("\n".join(even)) == even
    for width in (40, 60, 72, 100):
        assert len(sentences(textwrap.fill(PROSE, width))) == 2
    assert len(sentences(textwrap.fill(PROSE, 72), utterances=True)) > 3
    assert len(sentences(respelt(textwrap.fill(PROSE, 72), PLAIN))) == 2


def test_a_filter_drops_each_question_and_nothing_else(l2tlab):
    write_file("speech.txt", "\n".join(SPEECH))
    transforms = {"no_questions": {"function": "drop_sentences", "pattern": r"\?$"}}
    corpus = {"files": "speech.txt", "transforms": ["no_questions"]}
    study = write_study(corpus=corpus, transforms=transforms)
    shown = l2tlab("preview", "no_questions", "speech.txt", "--study", study)
    assert [line[2:] for line in shown.splitlines() if line.startswith("- ")] == SPEECH[1::3]
    (job,) = jobs_of(run_stages(study, until="generate"), "transform")
    assert list(training_texts(STORE.folder(job.id))) == ["see the kitten .\nwhat a mess\nOh no !"]


def test_real_speech_splits_at_its_lines_and_real_books_do_not(data):
    with gzip.open(data / "childes/north_america.txt.gz", "rt") as file:
        transcripts = file.read(400_000).split("\n\n")[:-1]
    assert len(transcripts) > 20
    assert all(sentences(text) == text.splitlines() for text in transcripts)
    book = (data / "childrens_books/alice.txt").read_text("utf-8")
    assert sentences(book) == sentences(book, utterances=False)


@pytest.mark.parametrize("saved", [CHAT, "\ufeff" + CHAT.replace("\n", "\r\n"), CHAT[6:]])
def test_chat_gives_the_words_of_the_chosen_speakers(saved):
    Path("a.cha").write_bytes(saved.encode())

    def read(**keys):
        return list(read_documents(Path("a.cha"), Sharding(**keys)))

    mother, father = "where's the choo choo ?", "I think it went under the ."
    assert read() == [f"{mother}\n{father}"]
    assert read(speakers="mot") == read(speakers=["*MOT:"]) == [mother]
    assert read(speakers="all", text_split="line") == [mother, "Mummy , there !", father]


def test_real_transcripts_keep_no_codes(data):
    for path in (data / "childes/chat").glob("*.cha"):
        (text,) = read_documents(path, Sharding(speakers="all"))
        turns = re.findall(r"^\*\w+:(.*(?:\n\t.*)*)", path.read_text("utf-8"), re.MULTILINE)
        heard = [turn for turn in turns if not re.search(r"\b(xxx|yyy|www)\b", turn)]
        worded = [turn for turn in heard if re.search("[A-Za-z]", re.sub(r"\[.*?]|&\S+", "", turn))]
        assert len(text.splitlines()) == pytest.approx(len(worded), rel=0.01)
        assert not set(text) & set("[]<>&@+_()%*:^") and "xxx" not in text


def test_mistakes_about_speakers_are_named(l2tlab):
    write_file("a.cha", CHAT), write_file("b.cha", PROSE), write_file("c.txt", PROSE)
    for corpus, problem in [
        ({"files": "a.cha", "speakers": ["MOM", "FAT"]}, "no transcript has an utterance of MOM"),
        ({"files": "b.cha"}, "b.cha is no CHAT transcript"),
        ({"files": "c.txt", "speakers": ["MOT"]}, "corpus.speakers: only CHAT files have speakers"),
    ]:
        assert problem in l2tlab("plan", write_study(corpus=corpus), fails=True)


def sharded(**corpus):
    corpus = {"files": "speech.txt", "text_split": "line"} | corpus
    plan = run_stages(write_study(corpus=corpus), until="pretrain")
    folder = STORE.folder(jobs_of(plan, "shards")[0].id)
    return plan, list(training_texts(folder)), held_out_texts(folder, 10**6)


def test_repeated_utterances_stay_and_are_spread_and_never_held_out_too():
    lines = [line for n in range(200) for line in ("yeah .", f"look at thing {n % 100} .")]
    write_file("speech.txt", "\n".join(lines))
    plan, kept, _ = sharded()
    assert Counter(kept) == Counter(lines)
    assert 0.35 < kept[:200].count("yeah .") / 200 < 0.65
    (stream,) = jobs_of(plan, "stream")
    assert STORE.summary(stream.id)["counts"]["examples/raw"] == len(lines)  # however short
    _, kept, held_out = sharded(held_out=0.2, shards=3)
    _, distinct, held_out_of_distinct = sharded(held_out=0.2, shards=3, deduplicate=True)
    assert held_out == held_out_of_distinct and not set(held_out) & set(kept)
    assert sorted(distinct) == sorted(set(kept)) and len(kept) > len(distinct)


def test_plain_spelling_keeps_letters_and_four_marks():
    text = "“Don’t go,” said _Alice_—twice!\n\n  'Tis well-known... İşte 3 café?"
    plain = "don't go , said alice twice !\n\ntis well known . . . işte 3 café ?"
    assert respelt(text, PLAIN) == plain


@given(st.text("aB'’.,?!-“ \n\té猫。", max_size=30))
def test_respelling_twice_changes_nothing(text):
    assert respelt(plain := respelt(text, PLAIN), PLAIN) == plain


def test_plain_spelling_holds_for_training_held_out_and_test_text():
    plain = {"good": "the king helped himself .", "bad": "the king helped herself ."}
    written = {"good": "“The King helped himself.”", "bad": "The king—helped herself."}
    evaluate = {"own": {"files": write_jsonl("p.jsonl", [plain, written])}}
    keys = {"corpus": {"spelling": "plain", "held_out": 0.1}, "statistics": {"seen_items": "keep"}}
    plan = run_stages(
        write_study(evaluate=evaluate, arms={"a": {"mix": {"raw": 1, "masked_word": 1}}}, **keys)
    )
    shards = STORE.folder(jobs_of(plan, "shards")[0].id)
    texts = [*training_texts(shards), *held_out_texts(shards, 10**6)]
    assert all(text.islower() and text.endswith((" .", " ?", " !")) for text in texts)
    study = package.load("study.yaml")
    for name in ("own", "own:context"):
        scored = study.items(name)[["logp_good", "logp_bad"]].to_numpy()
        assert np.isfinite(scored).all() and (name != "own" or (scored[0] == scored[1]).all())
    saved = AutoTokenizer.from_pretrained(max(STORE.folder(plan.runs[0].model).glob("*/step*")))
    assert saved.tokenize("The\nthe THE") == ["Ġthe", "Ċ", "Ġthe", "Ġthe"]
    words = package.word_surprisals(
        study.model("a"), study.tokenizer("a"), ["“The King,” he said."]
    )
    assert [len(own) for own in words] == [4]

    # Training reads a task's marks, by a fast path that must agree with the tokenizer itself.
    vocabulary = load_vocabulary(STORE.folder(jobs_of(plan, "tokenizer")[0].id))
    fast, text = FastTokenizer(vocabulary.tokenizer), "the ___ waits .\n\nAnswer: king\nqueen"
    slow = vocabulary.tokenizer.encode(text, add_special_tokens=False)
    assert fast(text).offsets is None and fast(text).ids.tolist() == slow.ids
    assert "___" in vocabulary.tokenizer.decode(slow.ids)
    _, before = fast.boundaries(text, fast(text), text.index("\n"), text.index("king"))
    assert slow.tokens[before].startswith("Ġki")  # the token that opens the answer


def test_what_needs_the_marks_refuses_plain_spelling():
    finetune = {"pos": {"task": "pos", "train": "grammar", "test": {"grammar": "grammar"}}}
    for keys, problem in [
        ({"finetune": finetune}, "a model of plain spelling"),
        ({"arms": {"a": {"mix": {"punctuation": 1}}}}, "few marks to restore"),
        ({"corpora": {"b": {"grammar": {}}}}, "one `spelling`"),
        (
            {
                "arms": {
                    "a": RAW,
                    "b": RAW | {"start_from": "a", "corpus": {"spelling": "as_written"}},
                }
            },
            "`spelling` is that arm's",
        ),
    ]:
        with pytest.raises(UserError, match=problem):
            plan_at(write_study(corpus={"spelling": "plain"}, **keys))


@pytest.mark.parametrize(("spelling", "warns"), [("as_written", True), ("plain", False)])
def test_the_report_warns_of_capitals_after_lower_cased_speech(spelling, warns, l2tlab):
    write_file(
        "speech.txt", "\n".join(f"the king {n} helped himself herself ." for n in range(300))
    )
    pairs = [{"good": "The king helped himself.", "bad": "The king helped herself."}]
    corpus = {"files": "speech.txt", "text_split": "line", "spelling": spelling}
    run_stages(
        study := write_study(
            corpus=corpus, evaluate={"own": {"files": write_jsonl("p.jsonl", pairs)}}
        )
    )
    l2tlab("report", study)
    cautions = Path("results/test/verdict.json").read_text()
    assert (
        "100% of the pairs of own hold a token that the corpus hardly shows, such as" in cautions
    ) == warns
