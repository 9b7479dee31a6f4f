"""The settings that every process of l2tlab makes before it imports torch."""

import gc
import os

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")
# The environment that holds a new process to one core.
ONE_THREAD = dict.fromkeys([*THREAD_VARIABLES, "OPENBLAS_NUM_THREADS"], "1")


def tune_interpreter() -> None:
    gc.set_threshold(100_000)  # at its usual pace, the collector adds seconds to importing torch
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for torch's large CPU tensors
