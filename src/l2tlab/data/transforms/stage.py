"""The stage that transforms one shard. Its documents keep their ids, and so their sides."""

from collections import Counter
from collections.abc import Iterator

from l2tlab.core.errors import UserError, as_permanent
from l2tlab.core.fresh_process import call_in_fresh_process
from l2tlab.core.job import Job, Summary
from l2tlab.core.planned_functions import FUNCTIONS, load_planned, start_watching, unlisted_files
from l2tlab.core.store import Store
from l2tlab.data.schema import shard_name
from l2tlab.data.shards import read_shard, write_shard
from l2tlab.data.stages import TransformSettings
from l2tlab.data.transforms.applying import TRANSFORMS, Transform, behaviour_of, transformed
from l2tlab.objectives.language import load_language


def transform_shard(job: Job[TransformSettings], store: Store) -> Summary:
    if any(planned.source for planned in job.settings.transforms):
        return call_in_fresh_process(_transform, job, store)
    return _transform(job, store)


def _transform(job: Job[TransformSettings], store: Store) -> Summary:
    start_watching()
    transforms, name = _load(job), shard_name(job.settings.shard)
    totals = Counter(training_documents=0, training_bytes=0)

    def documents() -> Iterator[tuple[str, str]]:
        for id, text in read_shard(store.input_folder(job, "shards") / name):
            if new := transformed(id, text, transforms, job.settings.seed):
                totals.update(training_documents=1, training_bytes=len(new.encode()))
                yield id, new

    with as_permanent():
        write_shard(store.folder(job.id) / name, documents())
    counts = [{"unit": transform.unit, **transform.counts} for transform in transforms]
    return {**totals, "transforms": counts} | unlisted_files(job.local)


def _load(job: Job[TransformSettings]) -> list[Transform]:
    language, transforms = job.local["language"], []
    for name, planned in zip(job.local["names"], job.settings.transforms, strict=True):
        function = load_planned(TRANSFORMS, name, planned, job.local[FUNCTIONS][name])
        if not planned.source and behaviour_of(function, language) != planned.behaviour:
            raise UserError(
                f"the code of '{name}' has changed since this job was planned. Start the study "
                "again, so that it is planned anew."
            )
        transforms.append(Transform(function, load_language(language, job.settings.utterances)))
    return transforms
