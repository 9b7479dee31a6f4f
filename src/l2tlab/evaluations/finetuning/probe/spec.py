"""The jobs of a fine-tuning's `probe`."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from l2tlab.core.downloads import catalogue_beside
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

_TEST = "_probe"  # takes a test set's place in a result's key; no test set starts with `_`
_SYSTEM_WORDNET = (
    "/usr/share/wordnet"  # what the first release read, whose results keep their names
)
_ACCEPTED = [Ability.FILLS_MASKS]


class _ProbeJobs(NamedTuple):
    """The arms that one fine-tuning probes, and its jobs, which still lack their models."""

    arms: list[str]
    probe: Job
    paraphrase: Job | None  # None if the user gives the pairs


class ProbedFinetuning(Finetuning):
    keys = ProbedKeys
    report = f"{__package__}.report:ProbedReport"

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._probe_jobs = {}
        for name, finetune in self.file.finetune.items():
            if finetune.probe:
                with self.study.source.blaming(["finetune", name, "probe"]):
                    self._probe_jobs[name] = self._plan_probe(name, finetune.probe)

    def _plan_probe(self, name: str, probe: Probe) -> _ProbeJobs:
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
        local = {"examples": probe.limit, **accepting(_ACCEPTED)}
        job = PROBE.job("probe", settings, files=files, local=local)
        sets = [test["set"] for test in about["tests"].values()]
        return _ProbeJobs(arms, job, None if probe.pairs else self._paraphrase_job(probe, sets))

    def _paraphrase_job(self, probe: Probe, sets: list[str]) -> Job:
        require_extra("probe", "lemminflect", "rapidfuzz")
        inputs: Inputs = {"sets": sorted(sets), "paraphraser": []}
        if not (wordnet := self._own_wordnet(probe)):
            download = catalogue_beside(__file__)["wordnet"].download("wordnet")
            inputs["wordnet"] = [self.plan.add("download WordNet", download)]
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
        files = self.store.digests([*wordnet, *trees])
        prompts = [step.prompt for step in probe.paraphraser]
        settings = ParaphraseSettings(
            limit=probe.limit, prompts=prompts, content=sorted(files.values()), parser=probe.parser
        )
        by_content = sorted(map(str, trees), key=files.__getitem__)
        local = {"wordnet": str(wordnet[0].parent) if wordnet else None, "trees": by_content}
        return PARAPHRASE.job("paraphrases", settings, inputs, files=files, local=local)

    def _own_wordnet(self, probe: Probe) -> list[Path]:
        """Give the user's WordNet files, or the system's if this store has results from them."""
        folder = user_path(probe.wordnet or _SYSTEM_WORDNET)
        paths = [folder / name for name in WORDNET_FILES.values()]
        if not all(path.is_file() for path in paths):
            if probe.wordnet:
                raise UserError(
                    f"{probe.wordnet} does not hold WordNet's data.noun, data.verb and data.adj. "
                    "Leave `wordnet` out to have it downloaded."
                )
            return []
        if probe.wordnet:
            return paths
        earlier = (id for id in self.store.ids() if id.startswith("evaluate/paraphrases-"))
        jobs = map(self.store.finished_job, filter(self.store.is_finished, earlier))
        return paths if any(str(paths[0]) in job.files for job in jobs) else []

    def add_seed(self, run: Run, name: str, seed: int) -> dict[int, str]:
        """Probe each fine-tuned model too, on pairs made for the largest training size."""
        tuned, jobs = super().add_seed(run, name, seed), self._probe_jobs.get(name)
        if not jobs or run.arm not in jobs.arms:
            return tuned
        label, inputs = f"{run.label} on {name}, fine-tuning seed {seed}", {"start": [run.model]}
        if jobs.paraphrase:
            job = self.on_model(tuned[max(tuned)], run.arm, jobs.paraphrase)
            inputs["pairs"] = [self.plan.add(f"paraphrase for {label}", job)]
        for size, id in tuned.items():
            job = self.on_model(id, run.arm, replace(jobs.probe, inputs=inputs))
            role = f"probe {label}" + f", {size} items" * bool(size)
            key = ResultKey(name, _TEST, seed, size or None)
            run.evaluations[str(key)] = self.plan.add(role, job)
        return tuned


EVALUATION = ProbedFinetuning
