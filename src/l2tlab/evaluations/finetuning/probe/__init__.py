"""The real-data probe of Chiang and Yogatama (2023).

It asks whether a fine-tuned classifier treats two paraphrases alike where its masked model does.
"""
