"""For the pseudo-language: has a model found its synonyms?"""
