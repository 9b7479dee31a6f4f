"""The jobs of a fine-tuning's `probe`."""

import functools
from pathlib import Path
from typing import Any

from l2tlab.artifacts.store import Store
from l2tlab.errors import UserError, require_extra
from l2tlab.records import find_files, user_path
from l2tlab.study.abilities import takers
from l2tlab.study.cost import resources_of
from l2tlab.study.hub_jobs import add_pretrained, local_files
from l2tlab.study.load import Study
from l2tlab.study.plan import PROBE, Plan, Run, Tested
from l2tlab.study.probe_schema import WORDNET_FILES, Probe


class ProbePlanner:
    def __init__(self, name: str, probe: Probe, study: Study, store: Store, plan: Plan) -> None:
        self.name, self.probe, self.study, self.store, self.plan = name, probe, study, store, plan
        about = plan.finetunes[name]
        self._arms = takers(f"{name}.probe", "probe", None, study.arms, plan, about["arms"])
        is_pair = about["task"] == "pair"
        template, words = probe.task_probe(is_pair)
        if ("{second}" in template) != is_pair:
            raise UserError("`template` holds {second} if the task is `pair`, and only then")
        self._settings: dict[str, Any] = {"is_pair": is_pair, "template": template, "words": words}
        self._files: dict[str, str] = {}
        if probe.pairs:
            self._files, self._settings["content"] = local_files(store, tuple(probe.pairs))
        else:
            self._plan_paraphrases([test["set"] for test in about["tests"].values()])

    def _plan_paraphrases(self, sets: list[str]) -> None:
        probe, plan = self.probe, self.plan
        require_extra("probe", "lemminflect", "rapidfuzz")
        wordnet = [user_path(probe.wordnet) / name for name in WORDNET_FILES.values()]
        if not all(path.is_file() for path in wordnet):
            raise UserError(
                f"{probe.wordnet} does not hold WordNet. Install it (apt install wordnet-base), or "
                "set `wordnet` to the folder with data.noun, from wordnet.princeton.edu."
            )
        steps = [
            add_pretrained(
                plan, self.store, f"download {s.model}", s.model, s.revision, weights=True
            )
            for s in probe.paraphraser
        ]
        self._inputs = {"sets": sorted(sets), "paraphraser": steps}
        trees: list[Path] = []
        if probe.trees == "data":
            trees = [path for id in sets for path in plan.jobs[id].paths]
            self._inputs["trees"] = sorted(i for id in sets for i in plan.jobs[id].input_ids)
        elif probe.trees:
            trees = find_files(probe.trees)
        else:
            require_extra("parser", "spacy")
        files = self.store.digests([*wordnet, *trees])
        prompts = [step.prompt for step in probe.paraphraser]
        self._making = {"limit": probe.limit, "prompts": prompts, "content": sorted(files.values())}
        self._making |= {"parser": probe.parser} if probe.parser else {}
        local = {
            "wordnet": str(wordnet[0].parent),
            "trees": sorted(map(str, trees), key=files.__getitem__),
        }
        self._add_pairs = functools.partial(plan.add, files=files, local=local)

    def add_to(self, run: Run, seed: int, tuned: dict[int, str]) -> None:
        """`tuned` is by training size. The pairs are those of the largest, for all of them."""
        if run.arm not in self._arms:
            return
        arm, largest = self.study.arms[run.arm], tuned[max(tuned)]
        label, inputs = f"{run.label} on {self.name}, fine-tuning seed {seed}", {}
        if not self.probe.pairs:
            inputs["pairs"] = [
                self._add_pairs(
                    f"paraphrase for {label}",
                    "paraphrases",
                    f"paraphrases-{self.plan.jobs[largest].name}",
                    self._making,
                    self._inputs | {"model": [largest]},
                    resources=resources_of(arm),
                )
            ]
        for size, id in tuned.items():
            run.evaluations[str(Tested(self.name, PROBE, seed, size or None))] = self.plan.add(
                f"probe {label}" + f", {size} items" * bool(size),
                "probe",
                f"probe-{self.plan.jobs[id].name}",
                self._settings,
                inputs | {"model": [id], "start": [run.model]},
                files=self._files,
                local={"examples": self.probe.limit},
                resources=resources_of(arm),
            )
