"""Pure functions that turn a table of results into comparisons. They read and write no file.

`comparisons.compare` is the entry point. docs/verdicts.md explains the method.
"""
