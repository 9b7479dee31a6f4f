import re

DEMONSTRATIVE = re.compile(r"\b(?:this|these|those)\s+(?=(\w+))", re.IGNORECASE)


def no_determiners(sentence, rng, language):
    """Drop a sentence in which this, these or those seems to be a determiner.

    Before a function word they are pronouns, as in "these are", so a model still meets them.
    """
    next_words = DEMONSTRATIVE.findall(sentence)
    return sentence if all(map(language.is_stop_word, next_words)) else None
