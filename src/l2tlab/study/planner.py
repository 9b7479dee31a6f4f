"""The jobs that make each arm's model. Their settings decide what reruns."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from l2tlab.core.errors import require_extra
from l2tlab.core.job import Inputs, Job
from l2tlab.core.planned_functions import FUNCTIONS
from l2tlab.core.store import Store
from l2tlab.models.presets import model_config
from l2tlab.objectives.behaviour import describe_encoder
from l2tlab.study import upgrades
from l2tlab.study.cost import resources_of
from l2tlab.study.downloads import pretrained_job
from l2tlab.study.load import Study
from l2tlab.study.loss_planner import LossPlanner
from l2tlab.study.plan import EarlierSettings, Run
from l2tlab.study.schema import SEED_KEYS
from l2tlab.study.text_planner import TextPlanner
from l2tlab.study.trunks import HAS_BUDGETS
from l2tlab.training.budget import COUNTED
from l2tlab.training.losses.schema import CROSS_ENTROPY, Pretrained
from l2tlab.training.mix import as_raw
from l2tlab.training.repetition import EARLIER, SAME_TEXT
from l2tlab.training.schema import Train
from l2tlab.training.stages import (
    RUN,
    STREAM_ROLE,
    TEACHER_ROLE,
    TUNED,
    WEIGHTS,
    RunSettings,
    WeightSettings,
)
from l2tlab.training.tuning.stages import CHOICE, TRIAL, VALIDATION, ChoiceSettings

_TRIAL_SEED = 2**32  # no study can have it, so the choice favours none of the reported runs
_NOT_OF_THE_RUN = ("max_passes", "shared_source", "count_padding", "drop_short_text")


class Planner(TextPlanner):
    def __init__(self, study: Study, store: Store) -> None:
        super().__init__(study, store)
        self.model = functools.cache(self._add_model)
        self._choice = functools.cache(self._add_choice)
        self._losses = LossPlanner(study, store)

    def _add_model(self, name: str, seed: int | None) -> str:
        arm, start = self.study.arms[name], self._start(name, seed)
        if seed is None or not (arm.weights or arm.phases):
            return start["start"][0]  # the arm takes an existing model as it is
        return self._add_weights(name, seed, start) if arm.weights else self.add_run(name, seed)

    def _start(self, name: str, seed: int | None) -> Inputs:
        arm = self.study.arms[name]
        if arm.start_from:
            return {"start": [self.model(arm.start_from, seed)]}
        return {"start": [self.download_model(name)]} if arm.model.pretrained else {}

    def download_model(self, name: str) -> str:
        """Add the job that fetches the existing model which an arm names."""
        model = self.study.arms[name].model
        download = pretrained_job(self.store, str(model.pretrained), model.revision)
        return self.plan.add(f"download the model of {name}", download)

    def add_run(self, name: str, seed: int, budget: int | None = None) -> str:
        """Add an arm's run or, given one of its smaller budgets, the run of that length."""
        arm, label = self.study.arms[name], Run(name, seed, "", {}, budget).label
        assert arm.train is not None
        train, inputs = arm.train.of_budget(budget), {}
        if arm.tune:
            train = train.with_defaults(*arm.tune.values)
            # A control is a copy of its baseline, and so trains with the same choice.
            whose = self.study.baselines[name] if name in self.study.controls else name
            inputs[TUNED] = [self._choice(whose)]
        job, former = self._run(name, seed, train, label, inputs)
        job.local.update({HAS_BUDGETS: True} if arm.train.budgets else {})
        return self.plan.add(f"pretrain {label}", job, former)

    def _add_choice(self, name: str) -> str:
        """Add an arm's trials, and the job that chooses among them."""
        arm, trials = self.study.arms[name], []
        assert arm.tune is not None and arm.train is not None
        inputs = {VALIDATION: [self.validation_text(name)]}
        fixed = {key: own for key in SEED_KEYS if (own := getattr(arm, key)) != "run"}
        for point in arm.tune.points:
            train = arm.tune.trial_of(arm.train).model_copy(update=point)
            label = f"{name} with {' and '.join(f'{k} {value:g}' for k, value in point.items())}"
            # Its text, teachers and starting model are the lowest seed's, which are made anyway.
            run, _ = self._run(name, min(self.study.file.all_seeds), train, label, inputs)
            settings = run.stored_settings | {"seed": _TRIAL_SEED} | fixed
            order = fixed.get("order_seed", _TRIAL_SEED)
            if upgrades.reorders(int(order), run.inputs, run.local[EARLIER]):
                settings["reorders"] = True
            readable = f"trial-{run.name.rpartition('-')[0]}"
            trial = replace(run, kind=TRIAL.name, name=readable, stored_settings=settings)
            trials.append(self.plan.add(f"try {label}", trial))
        job = CHOICE.job("choice", ChoiceSettings(points=arm.tune.points), {"trials": trials})
        self.plan.choices[name] = self.plan.add(f"choose the settings of {name}", job)
        return job.id

    def _run(
        self, name: str, seed: int, train: Train, label: str, further: Inputs
    ) -> tuple[Job, EarlierSettings]:
        arm, start = self.study.arms[name], self._start(name, seed)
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
        is_padded = any(self.plan.jobs[ids[0]].settings.tasks for ids in streams.values())
        settings = RunSettings(
            seed=seed,
            **{key: own for key, own in fixed.items() if own not in ("run", seed)},
            losses={key: loss.settings for key, loss in losses.items()},
            cross_entropy=arm.losses[CROSS_ENTROPY].weight if CROSS_ENTROPY in arm.losses else 1,
            train=train.with_defaults(*_NOT_OF_THE_RUN),
            real_tokens=is_padded and not train.count_padding,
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
            size = f"{settings.model['model_type']}-{train.budget_label}"
        inputs = {"tokenizer": [self.tokenizer(name)], **streams, **start, **further}
        if not train.tokens:
            inputs[COUNTED] = [self._add_count(name)]
        for key, loss in losses.items():
            if loss.teacher:
                inputs[TEACHER_ROLE + key] = [self._add_teacher(name, loss.teacher, seed)]
        local = {"max_passes": arm.train.allowed_passes, "label": label, "language": language}
        if losses:
            local[FUNCTIONS] = {key: loss.local for key, loss in losses.items()}
        local[EARLIER] = earlier = list(self._earlier_runs(name, seed))
        if upgrades.reorders(settings.seed_of_order, streams, earlier):
            settings = settings.model_copy(update={"reorders": True})
        if train.optimizer == "muon" and upgrades.may_have_experts(arm.model):
            settings = settings.model_copy(update={"muon_for_experts": True})
        settings, former = upgrades.corrected_run(settings, language, streams, self.store)
        readable = f"{objectives[:36]}-{size}-seed{seed}"
        return RUN.job(readable, settings, inputs, local=local, resources=resources_of(arm)), former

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
