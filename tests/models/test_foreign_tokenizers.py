"""Models whose tokenizers sample, have more tokens than they do, or find no words."""

import pytest
import torch
import transformers
from helpers import RAW, from_hub, run_stages, write_study

from l2tlab.core.errors import UserError
from l2tlab.models.families import load_scorer
from l2tlab.models.scoring import Sentences

TEXTS = ["These sailors have mended the lantern.", "My neighbour admires herself."]


def save(name, change=lambda tokenizer: None):
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1)
    transformers.GPT2LMHeadModel(config).save_pretrained(name)
    source = from_hub("distilbert/distilgpt2", weights=False)
    backend = transformers.AutoTokenizer.from_pretrained(source).backend_tokenizer
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<|endoftext|>", eos_token="<|endoftext|>"
    )
    change(tokenizer)
    tokenizer.save_pretrained(name)
    return name


def scores(name):
    return load_scorer(name, "cpu").score_sentences(Sentences(TEXTS, "plain"))


def test_bpe_dropout_and_an_unused_token_change_no_score():
    def change(tokenizer):
        tokenizer.backend_tokenizer.model.dropout = 0.5
        tokenizer.add_special_tokens({"pad_token": "[PAD]"})

    assert scores(save("changed", change)) == scores(save("plain"))


def test_a_token_that_the_model_lacks_is_named_before_anything_is_trained(l2tlab):
    save("opened", lambda tokenizer: tokenizer.add_special_tokens({"bos_token": "<s>"}))
    with pytest.raises(UserError, match="token '<s>' is number 50257"):
        scores("opened")
    study = write_study(arms={"a": RAW | {"model": {"pretrained": "./opened"}}})
    assert "token '<s>' is number 50257" in l2tlab("plan", study, fails=True)
    save("wider", lambda tokenizer: tokenizer.add_tokens(["wug"]))
    study = write_study(arms={"a": RAW | {"model": {"pretrained": "./wider"}}})
    with pytest.raises(UserError, match="token 'wug' is number 50257"):
        run_stages(study)


def test_within_word_masks_the_rest_of_a_word_and_not_of_a_chinese_sentence():
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        from_hub("FacebookAI/xlm-roberta-base", weights=False)
    )
    sizes = {"hidden_size": 2, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.XLMRobertaConfig(vocab_size=len(tokenizer), intermediate_size=2, **sizes)
    transformers.XLMRobertaForMaskedLM(config).save_pretrained("model")
    tokenizer.save_pretrained("model")
    scorer = load_scorer("model", "cpu")

    def masks(text):
        copies = scorer._copies(text, 0, "within_word")
        return [row.count(tokenizer.mask_token_id) for row, _, _ in copies]

    pieces = len(tokenizer.tokenize("souvenirless"))
    assert pieces > 1 and masks("a souvenirless dog") == [1, *range(pieces, 0, -1), 1]
    assert set(masks("老师昨天买了三本书。")[1:]) == {1}
