"""The settings that every process of l2tlab makes before it imports torch."""

import gc
import os


def tune_interpreter() -> None:
    gc.set_threshold(100_000)  # at its usual pace, the collector adds seconds to importing torch
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for torch's large CPU tensors
