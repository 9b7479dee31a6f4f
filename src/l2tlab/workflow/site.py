"""`site.yaml`: all that differs from one Slurm cluster to the next."""

import os
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from l2tlab.core.values import Count, OneOrMore, Settings
from l2tlab.core.yaml_source import read_source
from l2tlab.training.schema import GpuModel

_Word = Annotated[str, Field(pattern=r"^[\w.,@+-]+$", coerce_numbers_to_str=True)]


class Site(Settings):
    account: _Word | None = None
    cpu_partition: _Word | None = None
    gpu_partition: _Word | None = None
    gpu_model: GpuModel | None = None
    gpu_constraint: str | None = None
    qos: _Word | None = None
    sbatch_options: Annotated[list[str], OneOrMore] = []
    max_minutes: Count = 1440
    signal_seconds: Annotated[Count, Field(le=65535)] = 300
    cpus_per_gpu: Count = 4
    max_mem_mb: Count | None = None

    @model_validator(mode="after")
    def _time_to_train(self) -> Self:
        # Slurm sends the signal up to a minute early.
        if self.signal_seconds + 60 >= 60 * self.max_minutes:
            raise ValueError("max_minutes must exceed signal_seconds by more than a minute")
        return self


def load_site() -> Site:
    path = Path(os.environ.get("L2TLAB_SITE", "site.yaml"))
    if "L2TLAB_SITE" not in os.environ and not path.exists():
        return Site()
    source = read_source(path)
    return source.validate(Site, source.data)
