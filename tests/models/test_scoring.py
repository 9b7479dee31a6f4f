from random import Random

import pytest
import torch
from helpers import STORE, jobs_of, run_stages, write_study
from transformers import AutoModelForCausalLM, AutoTokenizer

from l2tlab.data.grammar import minimal_pairs
from l2tlab.models.families import family_of, load_scorer, new_model
from l2tlab.models.loading import final_model
from l2tlab.models.schema import Model, model_config
from l2tlab.models.scoring import Sentences, trees

SMALL_SHAPE = {"num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 32}
SMALL_SHAPE |= {"num_attention_heads": 2}


def test_other_tools_score_a_saved_model_as_the_study_does():
    folder, text = final_model(run_stages(write_study()).runs[0].model, STORE), "The dogs run."
    ids = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")["input_ids"]
    loss = AutoModelForCausalLM.from_pretrained(folder)(ids, labels=ids).loss.item()
    scorer = load_scorer(folder, "cpu")
    (ours,) = scorer.log_probabilities(scorer.encode([text]))
    assert -loss * (ids.shape[1] - 1) == pytest.approx(ours, abs=1e-3)


def test_a_tree_holds_each_prefix_once():
    (tree,) = trees({(1, 2, 3), (1, 2, 4), (1, 5, 6), (7,)}, start=0, width=9)
    ids, positions, sees = tree.arrays(4)
    assert (ids.tolist(), positions.tolist()) == ([0, 1, 2, 5], [0, 1, 2, 2])
    assert sees[3].tolist() == [True, True, False, True]


@pytest.mark.parametrize(
    ("arguments", "shares"),
    [
        (model_config(Model(preset="tiny")), True),
        ({"model_type": "gpt2", "n_layer": 1, "n_embd": 32, "n_head": 2}, True),
        ({"model_type": "granite", **SMALL_SHAPE, "logits_scaling": 2.0}, True),  # after its head
        ({"model_type": "mpt", "n_layers": 1, "d_model": 32, "n_heads": 2}, False),  # by distance
    ],
)
def test_shared_prefixes_give_each_sentence_its_own_score(tmp_path, monkeypatch, arguments, shares):
    tokenizer = jobs_of(run_stages(write_study(), until="generate"), "tokenizer")[0].id
    model = new_model(arguments | {"initializer_range": 0.2}, STORE.summary(tokenizer), 0).eval()
    model.save_pretrained("model")
    family_of(model.config).save_tokenizer(
        STORE.folder(tokenizer) / "tokenizer", tmp_path / "model"
    )
    rng, scorer, alone = Random(0), load_scorer("model"), []
    sequences = [rng.choices(range(1, 5), k=rng.randint(1, 12)) for _ in range(150)] + [[7] * 120]
    by_rows = scorer._by_rows
    monkeypatch.setattr(scorer, "_by_rows", lambda some: alone.extend(some) or by_rows(some))
    for sequence, score in zip(sequences, scorer.log_probabilities(sequences), strict=True):
        ids = torch.tensor([[0, *sequence]])
        logs = model(ids).logits[0].log_softmax(-1)[range(len(sequence)), sequence]
        assert score == pytest.approx(logs.sum().item(), abs=5e-4)
    assert (len(alone) < 10) == shares


def test_a_score_does_not_depend_on_what_its_scorer_has_done_before():
    folder = final_model(run_stages(write_study()).runs[0].model, STORE)
    texts = [pair[side] for pair in minimal_pairs(10) for side in ("good", "bad")] * 2
    used = load_scorer(folder, "cpu")
    used.score_sentences(Sentences(texts[::3], "plain", contexts=texts[::-3]))
    for ids in used.encode(texts):
        ids.clear()  # which must not reach the ids that the scorer keeps
    scores = used.score_sentences(Sentences(texts, "plain"))
    assert scores == load_scorer(folder, "cpu").score_sentences(Sentences(texts, "plain"))
    assert scores[: len(texts) // 2] == scores[len(texts) // 2 :]


def test_scores_are_the_same_without_torchs_private_operators(monkeypatch):
    scorer = load_scorer(final_model(run_stages(write_study()).runs[0].model, STORE), "cpu")
    sentences = scorer.encode(["The dogs run.", "Anna waits."])
    fast = scorer.log_probabilities(sentences)
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    assert scorer.log_probabilities(sentences) == pytest.approx(fast, abs=1e-4)
