"""The pseudo-language of Chiang and Yogatama (2023), whose synonyms may share contexts or not."""
