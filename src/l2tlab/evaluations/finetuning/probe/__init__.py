"""The real-data probe of Chiang and Yogatama (2023).

Where a masked model treats two paraphrases alike, does its fine-tuned classifier?
"""
