"""The jobs of a fine-tuning's `probe`."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from l2tlab.core.errors import UserError, require_extra
from l2tlab.core.job import Inputs, Job
from l2tlab.core.records import find_files, user_path
from l2tlab.evaluations.finetuning.probe.schema import (
    PARAPHRASE,
    PROBE,
    WORDNET_FILES,
    ParaphraseSettings,
    Probe,
    ProbedKeys,
    ProbeSettings,
)
from l2tlab.evaluations.finetuning.spec import Finetuning
from l2tlab.models.abilities import Ability
from l2tlab.study.downloads import local_files, pretrained_job
from l2tlab.study.evaluation import accepting
from l2tlab.study.plan import ResultKey, Run
from l2tlab.study.planner import Planner

_TEST = "_probe"  # stands in the place of a test set, whose name cannot start so
_ACCEPTED = [Ability.FILLS_MASKS]


class _Probing(NamedTuple):
    """What the probes of one fine-tuning share. Its jobs lack only their names and models."""

    arms: list[str]
    probe: Job
    paraphrase: Job | None  # unless the user gives the pairs


class ProbedFinetuning(Finetuning):
    keys = ProbedKeys
    report = f"{__package__}.report:ProbedReport"

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._probings = {}
        for name, finetune in self.file.finetune.items():
            if finetune.probe:
                with self.study.source.blaming(["finetune", name, "probe"]):
                    self._probings[name] = self._probing(name, finetune.probe)

    def _probing(self, name: str, probe: Probe) -> _Probing:
        about = self.about[name]
        arms = self.arms_that_take(f"{name}.probe", None, _ACCEPTED, among=about["arms"])
        is_pair = about["task"] == "pair"
        template, words = probe.task_probe(is_pair)
        if ("{second}" in template) != is_pair:
            raise UserError("`template` holds {second} if the task is `pair`, and only then")
        files, content = local_files(self.store, probe.pairs or [])
        settings = ProbeSettings(
            is_pair=is_pair, template=template, words=words, content=content or None
        )
        job = PROBE.job(
            "probe", settings, files=files, local={"examples": probe.limit, **accepting(_ACCEPTED)}
        )
        sets = [test["set"] for test in about["tests"].values()]
        return _Probing(arms, job, None if probe.pairs else self._paraphrasing(probe, sets))

    def _paraphrasing(self, probe: Probe, sets: list[str]) -> Job:
        require_extra("probe", "lemminflect", "rapidfuzz")
        wordnet = [user_path(probe.wordnet) / name for name in WORDNET_FILES.values()]
        if not all(path.is_file() for path in wordnet):
            raise UserError(
                f"{probe.wordnet} does not hold WordNet. Install it (apt install wordnet-base), or "
                "set `wordnet` to the folder with data.noun, from wordnet.princeton.edu."
            )
        inputs: Inputs = {"sets": sorted(sets), "paraphraser": []}
        for step in probe.paraphraser:
            download = pretrained_job(self.store, step.model, step.revision)
            inputs["paraphraser"].append(self.plan.add(f"download {step.model}", download))
        trees: list[Path] = []
        if probe.trees == "data":
            trees = [path for id in sets for path in self.plan.jobs[id].paths]
            inputs["trees"] = sorted(i for id in sets for i in self.plan.jobs[id].input_ids)
        elif probe.trees:
            trees = find_files(probe.trees)
        else:
            require_extra("parser", "spacy")
        files, prompts = (
            self.store.digests([*wordnet, *trees]),
            [s.prompt for s in probe.paraphraser],
        )
        settings = ParaphraseSettings(
            limit=probe.limit, prompts=prompts, content=sorted(files.values()), parser=probe.parser
        )
        local = {
            "wordnet": str(wordnet[0].parent),
            "trees": sorted(map(str, trees), key=files.__getitem__),
        }
        return PARAPHRASE.job("paraphrases", settings, inputs, files=files, local=local)

    def add_seed(self, run: Run, name: str, seed: int) -> dict[int, str]:
        """The pairs are made for the largest training size, and serve all the sizes."""
        tuned, probing = super().add_seed(run, name, seed), self._probings.get(name)
        if not probing or run.arm not in probing.arms:
            return tuned
        label, inputs = f"{run.label} on {name}, fine-tuning seed {seed}", {"start": [run.model]}
        if probing.paraphrase:
            job = self.on_model(tuned[max(tuned)], run.arm, probing.paraphrase)
            inputs["pairs"] = [self.plan.add(f"paraphrase for {label}", job)]
        for size, id in tuned.items():
            job = self.on_model(id, run.arm, replace(probing.probe, inputs=inputs))
            role = f"probe {label}" + f", {size} items" * bool(size)
            run.evaluations[str(ResultKey(name, _TEST, seed, size or None))] = self.plan.add(
                role, job
            )
        return tuned


EVALUATION = ProbedFinetuning
