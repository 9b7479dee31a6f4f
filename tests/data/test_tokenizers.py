"""The fast way to encode text gives the tokenizer's own ids."""

import gzip
import json
from random import Random

import numpy as np
import pytest
from helpers import from_hub
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers

from l2tlab.data.encoding import Encoded, FastTokenizer


@pytest.fixture(scope="module")
def gpt2():
    tokenizer = Tokenizer.from_pretrained(from_hub("distilbert/distilgpt2", weights=False))
    tokenizer.encode_special_tokens = True
    return FastTokenizer(tokenizer)


def is_fast_and_equal(encoder, text, places=(0, 0)):
    own, found = encoder.tokenizer.encode(text, add_special_tokens=False), encoder(text)
    assert found.ids.tolist() == own.ids
    expected = (
        sum(s < places[0] for s, _ in own.offsets),
        sum(e <= places[1] for _, e in own.offsets),
    )
    assert encoder.boundaries(text, found, *places) == expected
    assert encoder.boundaries(text, Encoded(found.ids, own), *places) == expected
    return found.offsets is None


@pytest.fixture(scope="module")
def t5():
    tokenizer = Tokenizer.from_pretrained(from_hub("google-t5/t5-small", weights=False))
    tokenizer.encode_special_tokens = True
    return FastTokenizer(tokenizer)


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from([*"  \n\r\t\xa0\u0301\u0600\u200d▁ﬁ¨é中.😀", "</s>", "the", "qzx"])),
    st.lists(st.floats(0, 1), min_size=2, max_size=2),
)
def test_sentencepiece_word_by_word_gives_its_own_ids(t5, pieces, shares):
    text = "".join(pieces)
    assert is_fast_and_equal(t5, text, sorted(round(share * len(text)) for share in shares))


@pytest.mark.parametrize("name", ["gpt2", "t5"])
def test_real_text_gets_the_tokenizers_own_ids(data, name, request):
    rng, fast, encoder = Random(0), [], request.getfixturevalue(name)
    for path in sorted((data / "corpus").rglob("*.jsonl.gz")):
        with gzip.open(path, "rt") as file:
            for text in [json.loads(line)["text"][:3000] for line in file][:15]:
                places = sorted(rng.randrange(len(text) + 1) for _ in range(2))
                fast.append(is_fast_and_equal(encoder, text, places))
    assert np.mean(fast) > 0.95


@given(st.lists(st.sampled_from([*" \n\t\x1c\x85\xa0'sSTl1٣é中.😀", "<|endoftext|>", " the"])))
def test_odd_text_gets_them_too(gpt2, pieces):
    text = "".join(pieces)
    assert is_fast_and_equal(gpt2, text, (len(text) // 3, len(text) // 2)) != ("😀" in text)


@pytest.mark.parametrize("step", [23, pytest.param(1, marks=pytest.mark.long)])
def test_so_does_every_character(gpt2, step):
    for code in [*range(0, 0xD800, step), *range(0xE000, 0x10100, step)]:
        is_fast_and_equal(gpt2, "a{0}s 1{0}1 .{0}. {0} {0}'s".format(chr(code)))


def test_a_long_text_is_fast_unless_it_is_one_run(gpt2):
    assert is_fast_and_equal(gpt2, "A cat.\n\n" * 30_000)
    assert not is_fast_and_equal(gpt2, "a" + " " * 250_000)


def test_merges_that_tiktoken_would_read_otherwise_are_left_to_the_tokenizer():
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "bc", "ab", "abc"]
    merges = [("b", "c"), ("a", "b"), ("ab", "c")]  # `abc` is never reached from its own letters
    tokenizer = Tokenizer(models.BPE({token: id for id, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    assert not is_fast_and_equal(FastTokenizer(tokenizer), "abc")
