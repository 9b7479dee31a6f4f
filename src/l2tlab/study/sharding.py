"""The jobs that share the work of sharding a large corpus. They rename no artifact."""

from dataclasses import replace
from pathlib import Path

from l2tlab.core.checksums import READS
from l2tlab.core.downloads import URLS
from l2tlab.core.job import HEAD_START, Job
from l2tlab.core.records import format_of
from l2tlab.data.schema import Sharding
from l2tlab.data.stages import (
    CUT,
    DATASET,
    PARTITION,
    PARTITION_INDEX,
    SORT,
    ShardPartSettings,
    ShardSettings,
)
from l2tlab.study.plan import Plan

LARGE_CORPUS = 200_000_000  # bytes; a smaller one is sharded before more jobs would have started


def in_parallel(shards: Job[ShardSettings], plan: Plan, whose: str) -> Job[ShardSettings]:
    """Add the jobs that do a large corpus's sharding, and give its job with their results."""
    corpus, parts = shards.settings, _partitions(shards, plan)
    if not parts:
        return shards
    partitions = []
    for n in range(parts):
        files = {str(path): shards.files[str(path)] for path in shards.paths[n::parts]}
        content = [[sha256, format_of(Path(path))] for path, sha256 in files.items()] or None
        settings = ShardPartSettings(**dict(corpus) | {"content": content}, part=n, parts=parts)
        job = PARTITION.job(f"partition{n}", settings, shards.inputs, files=files)
        partitions.append(plan.add(f"partition {whose}, part {n}", job))
    inputs, local = {"partitions": partitions}, {READS: {"partitions": PARTITION_INDEX}}
    cut = CUT.job("cut", Sharding(**corpus.changed("content")), inputs, local=local)
    inputs = inputs | {"cut": [plan.add(f"find what to keep of {whose}", cut)]}
    sorted_shards = []
    for n in range(corpus.shards):
        own = {"deduplicate": corpus.deduplicate, "spelling": corpus.spelling}
        settings = ShardPartSettings(**own, part=n, parts=corpus.shards)
        job = SORT.job(f"sort{n}", settings, inputs, local=local)
        sorted_shards.append(plan.add(f"sort {whose}, shard {n}", job))
    return replace(shards, inputs=shards.inputs | {HEAD_START: sorted_shards})


def _partitions(shards: Job[ShardSettings], plan: Plan) -> int:
    """Decide from the study alone, so that a restart after the download plans the same jobs."""
    count = shards.settings.shards
    size: int | None
    if shards.files:
        files, size = len(shards.files), sum(path.stat().st_size for path in shards.paths)
    elif (source := plan.jobs[shards.input("source")]).stage is URLS:
        files, size = len(source.settings.files), source.local.get("text_bytes")
    elif source.stage is DATASET and not source.files:
        files, size = count, shards.settings.max_bytes
    else:
        return 0
    return min(files, count) if count > 1 and (size or LARGE_CORPUS) >= LARGE_CORPUS else 0
