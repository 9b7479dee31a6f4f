import l2tlab

# The beginning of a sentence, a likely last word, and an odd one.
ITEMS = {
    "meaning": [
        ("She drank a cup of", "tea", "door"),
        ("He knocked at the", "door", "tea"),
        ("The birds sang in the", "trees", "letters"),
    ],
    "word class": [
        ("They were very", "happy", "went"),
        ("The children began to", "laugh", "little"),
        ("I do not", "know", "house"),
    ],
}


def odd_word(model, tokenizer):
    """How many more bits does the odd word cost than the likely one?"""
    for subset, items in ITEMS.items():
        for start, likely, odd in items:
            bits = [l2tlab.word_surprisal(model, tokenizer, [start, w])[-1] for w in (likely, odd)]
            gap = bits[1] - bits[0]
            yield {"subset": subset, "item": start, "metric": "gap_in_bits", "value": gap}
