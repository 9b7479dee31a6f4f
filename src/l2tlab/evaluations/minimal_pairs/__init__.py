"""Minimal pairs, such as BLiMP's: does a model prefer the grammatical sentence?"""
