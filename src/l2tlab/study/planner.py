"""The jobs that make each arm's model. Their settings decide what reruns."""

import functools
from collections.abc import Iterator
from typing import Any

from l2tlab.core.errors import require_extra
from l2tlab.core.job import Inputs
from l2tlab.core.planned_functions import FUNCTIONS
from l2tlab.core.store import Store
from l2tlab.models.presets import model_config
from l2tlab.objectives.behaviour import describe_encoder
from l2tlab.study import upgrades
from l2tlab.study.cost import resources_of
from l2tlab.study.downloads import pretrained_job
from l2tlab.study.load import Study
from l2tlab.study.loss_planner import LossPlanner
from l2tlab.study.schema import SEED_KEYS
from l2tlab.study.text_planner import TextPlanner
from l2tlab.training.budget import COUNTED
from l2tlab.training.losses.schema import CROSS_ENTROPY, Pretrained
from l2tlab.training.mix import as_raw
from l2tlab.training.repetition import EARLIER, SAME_TEXT
from l2tlab.training.stages import (
    RUN,
    STREAM_ROLE,
    TEACHER_ROLE,
    WEIGHTS,
    RunSettings,
    WeightSettings,
)


class Planner(TextPlanner):
    def __init__(self, study: Study, store: Store) -> None:
        super().__init__(study, store)
        self.model = functools.cache(self._add_model)
        self._losses = LossPlanner(study, store)

    def _add_model(self, name: str, seed: int | None) -> str:
        arm = self.study.arms[name]
        start = None
        if arm.start_from:
            start = self.model(arm.start_from, seed)
        elif arm.model.pretrained:
            start = self.download_model(name)
        if seed is None or not (arm.weights or arm.phases):
            return str(start)  # the arm takes an existing model as it is
        inputs = {"start": [start]} if start else {}
        return (self._add_weights if arm.weights else self._add_run)(name, seed, inputs)

    def download_model(self, name: str) -> str:
        """Add the job that fetches the existing model which an arm names."""
        model = self.study.arms[name].model
        download = pretrained_job(self.store, str(model.pretrained), model.revision)
        return self.plan.add(f"download the model of {name}", download)

    def _add_run(self, name: str, seed: int, start: Inputs) -> str:
        arm = self.study.arms[name]
        assert arm.corpus is not None and arm.train is not None
        streams = self._streams(name, seed if arm.data_seed == "run" else int(arm.data_seed))
        phases = [
            phase.model_copy(update={"mix": {k: share for k, share in phase.mix.items() if share}})
            for phase in arm.phases
        ]
        objective, language = arm.encoder_objective, arm.corpus.language
        mix = {as_raw(k) if objective else k: share for k, share in phases[0].mix.items()}
        losses = self._losses.of_arm(name)
        fixed = {key: getattr(arm, key) for key in SEED_KEYS}
        settings = RunSettings(
            seed=seed,
            **{key: own for key, own in fixed.items() if own not in ("run", seed)},
            losses={key: loss.settings for key, loss in losses.items()},
            cross_entropy=arm.losses[CROSS_ENTROPY].weight if CROSS_ENTROPY in arm.losses else 1,
            train=arm.train.with_defaults("max_passes", "shared_source"),
            model=None if start else model_config(arm.model),
            mix=None if arm.curriculum else mix,
            curriculum=phases if arm.curriculum else None,
            transition=arm.transition,
            mix_unit=arm.mix_unit if len(streams) > 1 else "tokens",
            encoder=describe_encoder(objective, arm.objectives, language) if objective else None,
        )
        # The name is made only of what is fingerprinted, so that equal runs share a folder.
        objectives = objective or "+".join(r.removeprefix(STREAM_ROLE) for r in sorted(streams))
        size = "continued"
        if settings.model:
            size = f"{settings.model['model_type']}-{arm.train.budget_label}"
        label = f"{name} seed{seed}"
        inputs = {"tokenizer": [self.tokenizer(name)], **streams, **start}
        if not arm.train.tokens:
            inputs[COUNTED] = [self._add_count(name)]
        for key, loss in losses.items():
            if loss.teacher:
                inputs[TEACHER_ROLE + key] = [self._add_teacher(name, loss.teacher, seed)]
        local = {"max_passes": arm.train.allowed_passes, "label": label, "language": language}
        if losses:
            local[FUNCTIONS] = {key: loss.local for key, loss in losses.items()}
        local[EARLIER] = list(self._earlier_runs(name, seed))
        settings, former = upgrades.corrected_run(settings, language, streams, self.store)
        readable = f"{objectives[:36]}-{size}-seed{seed}"
        job = RUN.job(readable, settings, inputs, local=local, resources=resources_of(arm))
        return self.plan.add(f"pretrain {label}", job, former)

    def _add_teacher(self, name: str, teacher: str | Pretrained, seed: int) -> str:
        """Add a teacher's model. That of an arm has the seed of its student."""
        if isinstance(teacher, Pretrained):
            download = pretrained_job(self.store, teacher.pretrained, teacher.revision)
            model = self.plan.add(f"download the teacher {teacher.pretrained}", download)
            tokenizer, mend = None, f"Set `tokenizer: {{pretrained: {teacher.pretrained}}}`."
        else:
            arms = self.study.arms
            if (ability := arms[teacher].ability(arms)) not in (None, arms[name].ability(arms)):
                assert ability is not None
                problem = f"{teacher} cannot teach {name}, since it is {ability.value}"
                raise self.study.source.error(["arms", name, "losses"], problem)
            model, tokenizer = self.model(teacher, seed), self.tokenizer(teacher)
            mend = "Give both arms the same `tokenizer` and `corpus`."
        # Two pretrained tokenizers may be equal under other names, which the run itself checks.
        made = (self.plan.jobs[id] for id in (self.tokenizer(name), tokenizer) if id)
        if tokenizer != self.tokenizer(name) and any("source" not in job.inputs for job in made):
            problem = f"a teacher must have its student's tokenizer. {mend}"
            raise self.study.source.error(["arms", name, "losses"], problem)
        return model

    def _earlier_runs(self, name: str, seed: int) -> Iterator[dict[str, Any]]:
        for earlier in self.study.lineage(name)[1:]:
            if self.study.arms[earlier].phases:
                local = {SAME_TEXT: self._share_text(earlier, name)}
                run = self.plan.jobs[self.model(earlier, seed)]
                yield run.record() | {"local": local, "resources": {}}

    def _add_weights(self, name: str, seed: int, start: Inputs) -> str:
        arm = self.study.arms[name]
        model = None if start else model_config(arm.model)
        drawn = seed if arm.init_seed == "run" else int(arm.init_seed)
        settings = WeightSettings(weights=str(arm.weights), seed=drawn, model=model)
        inputs = start or {"tokenizer": [self.tokenizer(name)]}
        if arm.weights == "cbow":
            with self.study.source.blaming(["arms", name, "weights"]):
                require_extra("cbow", "gensim")
            inputs["shards"] = self.training_text(name)
        resources = resources_of(arm) | {"device": "cpu", "gpus": 0, "threads": 1}
        job = WEIGHTS.job(f"{arm.weights}-seed{drawn}", settings, inputs, resources=resources)
        return self.plan.add(f"make the weights of {name} seed{seed}", job)
