"""One folder for each kind of evaluation. docs/development.md walks through adding one."""

# This is also the order of their rows in the results.
KINDS = [
    "minimal_pairs",
    "choices",
    "functions",
    "benchmarks",
    "held_out",
    "word_learning",
    "task_learning",
    "synonyms",
    "restoration",
    "finetuning",
]
