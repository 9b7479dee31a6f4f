"""In the pseudo-language of Chiang and Yogatama (2023), synonyms may share contexts or not."""
