"""The sentences of the methods. `[@key]` cites a reference, and backticks mark a name."""

from collections.abc import Collection, Iterator
from typing import Any

import pandas as pd

from l2tlab.core.job import Job
from l2tlab.core.store import Store
from l2tlab.core.values import abbreviate, abbreviate_bytes, counted, duration, listed
from l2tlab.data.spelling import PLAIN
from l2tlab.data.stages import DATASET, SHARDS, TOKENIZER
from l2tlab.report import data_tables
from l2tlab.report.formats import amount, measured_on, unit
from l2tlab.report.general import Findings, Report
from l2tlab.report.methods import hyperparameters
from l2tlab.report.methods.conditions import condition, in_brackets, users_functions
from l2tlab.statistics.comparisons import VERDICT
from l2tlab.statistics.differences import FINETUNING
from l2tlab.statistics.student import ALPHA
from l2tlab.study.plan import Plan

_LIBRARIES = ("l2tlab", "commit", "python", "torch", "transformers", "tokenizers")


def _names(names: Any) -> str:
    *first, last = (f"`{name}`" for name in names)
    return f"{', '.join(first)} and {last}" if first else last


class Methods:
    def __init__(
        self, plan: Plan, store: Store, found: Findings, reports: list[Report], notices: list[str]
    ) -> None:
        self.plan, self.store, self.found, self.reports = plan, store, found, reports
        self.notices, self.trained = notices, data_tables.trained(plan, store)
        self.by_arm = {
            arm: hyperparameters.of_arm(arm, runs, plan, store)
            for arm, runs in self.trained.items()
        }

    def sections(self) -> dict[str, list[str]]:
        measured = (text for report in self.reports for text in report.methods(self.found))
        found = {
            "Data": self.data(self.plan.jobs),
            "Conditions": list(self._arms()),
            "Models and training": list(self._training()),
            "Evaluation": list(measured),
            "Statistical test": list(self._test()),
            "Compute": list(self._compute()),
            "Deviations and caveats": self.notices or ["l2tlab recorded none."],
        }
        return {title: sentences for title, sentences in found.items() if sentences}

    def data(self, ids: Collection[str]) -> list[str]:
        """Describe the text and the tokenizers among some jobs, such as those of one model."""
        jobs = {id: job for id, job in self.plan.jobs.items() if id in ids}
        return [*self._corpora(jobs), *self._tokenizers(jobs)]

    def _finished(self, jobs: list[Job]) -> Iterator[tuple[Job, dict[str, Any]]]:
        return ((j, self.store.summary(j.id)) for j in jobs if self.store.is_finished(j.id))

    def _corpora(self, jobs: dict[str, Job]) -> Iterator[str]:
        for job, counts in self._finished(SHARDS.among(jobs)):
            name = self.plan.role_of[job.id].removeprefix("shard ")
            repeats = "exact duplicates" if job.settings.deduplicate else "repeats of held-out text"
            dropped = {"empty": "empty", "duplicates": repeats}
            dropped["past_size_limit"] = "past the size limit, by a random draw"
            lost = [f"{counts[key]:,} as {why}" for key, why in dropped.items() if counts.get(key)]
            held_out = counts.get("held_out_documents", 0)
            yield (
                f"{name[0].upper()}{name[1:]} is {self._source(job)}. "
                f"Of its {counts['documents_read']:,} documents, "
                + f"we dropped {listed(lost)}, "
                * bool(lost)
                + f"{'and ' * bool(lost)}we held out {held_out:,} by a hash of their text. "
                f"That left {counts['training_documents']:,} for training, with "
                f"{abbreviate_bytes(counts['training_bytes'])} of text."
            )
            if job.settings.spelling == PLAIN:
                yield (
                    "That text and all test sentences were put in lower case, and lost every mark "
                    "but full stops, commas, question and exclamation marks, and apostrophes."
                )
        for name, corpus, counts in data_tables.transform_counts(self.plan, self.store):
            if self.plan.sections["transformed"][corpus]["jobs"][0] in jobs:
                yield (
                    f"In {corpus}, the transform `{name}` changed {counts['changed']:,} and "
                    f"dropped {counts['dropped']:,} of {counts['read']:,} {counts['unit']}s."
                )

    def _source(self, shards: Job) -> str:
        if shards.files:
            return f"the text of {counted(len(shards.files), 'local file')}"
        source = self.plan.jobs[shards.input("source")]
        if source.stage is DATASET and source.settings.name:
            own, first = source.settings, ""
            if own.max_bytes:
                first = "a sample across the files of " if own.spread else "the first rows of "
            text = f"{first}`{own.name}`" + f" (subset `{own.config}`)" * bool(own.config)
            pinned = (summary["revision"][:12] for _, summary in self._finished([source]))
            return text + "".join(f", at revision `{commit}`" for commit in pinned)
        known = {
            "grammar": "synthetic English, made by a small grammar",
            "pseudo": "an artificial language of synonyms [@chiang2023distributional]",
            "formal": f"the formal language `{source.name}`",
            "dataset": "a local dataset",
        }
        return known.get(source.kind, f"the download `{source.name}`")

    def _tokenizers(self, jobs: dict[str, Job]) -> Iterator[str]:
        made = list(self._finished(TOKENIZER.among(jobs)))
        for job, summary in made:
            arms = [arm for arm, runs in self.trained.items() if job.id in runs[0].input_ids]
            origin = "is a byte-level BPE that we trained on the training documents"
            if "source" in job.inputs:
                source = self.plan.jobs[job.input("source")].settings.name
                origin = f"is that of `{source}`" if source else "is that of a local model"
            elif job.settings.pseudo:
                origin = "has a token for each word of the language"
            if arms:
                whose = f"The tokenizer of {_names(arms)}" if len(made) > 1 else "The tokenizer"
                yield f"{whose} {origin}, and has {summary['size']:,} entries."

    def _arms(self) -> Iterator[str]:
        for arm in self.plan.runs_by_arm:
            baseline = self.plan.baselines.get(arm)
            compared = f" It is compared with `{baseline}`." if baseline else ""
            yield f"The arm `{arm}` {self.condition(arm)}.{compared}"
        if own := sorted(
            {name for keys in self.plan.arms.values() for name in users_functions(keys)}
        ):
            yield f"[Describe your own functions here: {_names(own)}.]"
        if any("l2t" in (keys["mix"] or {}) for keys in self.plan.arms.values()):
            yield (
                "`raw` is next-token prediction on plain text, and `l2t` is a mixture of "
                "language-learning tasks [@yamaguchi2026language]."
            )

    def condition(self, arm: str) -> str:
        return condition(arm, self.trained.get(arm, []), self.plan, self.store)

    def _training(self) -> Iterator[str]:
        if not self.by_arm:
            return
        summaries = [self.store.summary(run.id) for runs in self.trained.values() for run in runs]
        sizes, tokens = (
            " or ".join(map(abbreviate, sorted({summary[key] for summary in summaries})))
            for key in ("parameters", "tokens")
        )
        optimisers = dict.fromkeys(own["Optimiser"] for own in self.by_arm.values())
        optimiser = " or ".join(optimisers).replace("Muon", "Muon [@jordan2024muon]")
        counts = sorted({len(runs) for runs in self.trained.values()})
        yield (
            f"We pre-trained {counted(len(summaries), 'model')} of {sizes} parameters with "
            f"Transformers [@wolf2020transformers], each on {tokens} tokens, with {optimiser}. "
            f"Each arm has {' or '.join(counted(n, 'seed') for n in counts)}. [@table] gives the "
            "hyperparameters."
        )
        smaller = {one.model for run in self.plan.runs for one in run.smaller}
        if done := list(filter(self.store.is_finished, smaller)):
            lengths = sorted({self.store.summary(id)["tokens"] for id in done})
            yield (
                f"For the learning curves, {counted(len(done), 'more model')} branched off those "
                f"runs and cooled down at {' or '.join(map(abbreviate, lengths))} tokens."
            )
        arms = {arm: self.plan.arms[arm] for arm in self.trained}
        fresh = [
            arm for arm, k in arms.items() if not (k["start_from"] or k["model"]["pretrained"])
        ]
        for key, what, own in (
            ("init_seed", "first weights", fresh),
            ("order_seed", "order of the data", list(arms)),
        ):
            if fixed := [arm for arm in own if arms[arm].get(key, "run") != "run"]:
                yield f"In {_names(fixed)}, all seeds share the {what}."
        by_sweep: dict[str, list[str]] = {}
        for arm in (arm for arm in self.plan.choices if arm in arms):
            tried = in_brackets({key: value for key, value in arms[arm]["tune"].items() if value})
            by_sweep.setdefault(tried, []).append(arm)
        for tried, tuned in by_sweep.items():
            yield (
                f"For {_names(tuned)}, we chose among short runs{tried} by the loss on "
                "validation text, which is apart from the text of the reported scores."
            )

    def _test(self) -> Iterator[str]:
        rows = self.found.comparisons[self.found.comparisons["family"] == VERDICT]
        if rows.empty:
            return
        scores = dict.fromkeys(map(measured_on, rows.itertuples()))
        yield (
            f"The pre-training seed is the unit of evidence. The deciding scores are those of the "
            f"final models on {_names(scores)}."
        )
        if (rows["covers"] == FINETUNING).any():
            yield (
                "Where an arm has one pre-trained model, its interval covers the seeds of "
                "fine-tuning alone, and the comparison gets no verdict."
            )
        if rows["p"].isna().all():
            yield "With too few seeds, no difference was tested."
            return
        if rows["pooled_arms"].notna().any():
            yield (
                "Seed noise was pooled over arms of the same model and budget, as the residual of "
                "a two-way layout of arms by seeds. An arm kept its own estimate where that was "
                "larger, and the thresholds were simulated for one arm up to five times as noisy "
                "as the rest."
            )
        yield from self._tests_without_pooling(rows[rows["seeds"] > 1])
        yield (
            f"We corrected for all the study's questions by Holm's method [@holm1979simple], at a "
            f"level of {ALPHA}. The 95% intervals are not corrected for that."
        )
        looks = self.found.questions.looks
        for own in dict.fromkeys(tuple(looks[arm]) for arm in rows["arm"] if arm in looks):
            each = [f"{look.weight * ALPHA:.2%} at {len(look.seeds)} seeds" for look in own]
            text = f"Of that level, a question could spend {listed(each, most=len(each))}"
            yield f"{text}, and its p value and interval allow for this."
        if self.plan.is_auto:
            yield (
                "An arm got no more seeds once its questions were decided or, from half the "
                "largest number on, had |t| < 0.5 and no prospect of equivalence."
            )
        stated = rows.dropna(subset="margin").itertuples()
        if margins := dict.fromkeys(
            f"{amount(r.margin, r.metric)} {unit(r.metric)}" for r in stated
        ):
            yield (
                "Two arms count as equivalent if two one-sided tests, corrected likewise, place "
                f"their difference within {' or '.join(margins)}."
            )
            questions = self.found.questions
            if not (questions.margin or all(one.margin for one in questions.endpoints)):
                yield "A significant difference names a winner even within the default margin."
        if len(floored := rows.dropna(subset="floor")):
            floors = (
                f"{amount(r.floor, r.metric)} on `{measured_on(r)}`" for r in floored.itertuples()
            )
            yield (
                "A comparison gets no verdict unless the 95% interval of one arm's mean over seeds "
                "lies above the floor, which is the score that takes no model. "
                f"That is {listed(list(dict.fromkeys(floors)))}."
            )

    def _tests_without_pooling(self, rows: pd.DataFrame) -> Iterator[str]:
        seeds = {arm: {run.seed for run in runs} for arm, runs in self.plan.runs_by_arm.items()}
        arms: dict[str, dict[str, None]] = {}
        for row in rows[rows["low"].isna() | rows["pooled_arms"].isna()].itertuples():
            how = "a two-sided t test, paired by seed"
            if pd.isna(row.low):
                how = "the sign test, since every seed gave the same difference"
            elif row.covers != FINETUNING and len(seeds[row.arm] & seeds[row.baseline]) < 2:
                how = "a two-sided t test with Welch's standard error, since their seeds differ"
            arms.setdefault(how, {})[row.arm] = None
        is_one_test = len(arms) == 1 and rows["pooled_arms"].isna().all()
        for how, own in arms.items():
            which = "The differences" if is_one_test else f"Differences of {_names(own)}"
            yield f"{which} from the baseline were tested by {how}."

    def _compute(self) -> Iterator[str]:
        manifests = [self.store.manifest(id) for id in self.plan.jobs if self.store.is_finished(id)]
        runs = [self.store.summary(run.id) for own in self.trained.values() for run in own]
        spent = data_tables.seconds_spent(self.plan, self.store)
        if runs:
            devices = " and ".join(sorted({run["device"] for run in runs}))
            yield f"Pre-training took {duration(spent['pretrain'])} of device time on {devices}."
        if spent["finetune"]:
            yield f"Fine-tuning took {duration(spent['finetune'])} of device time."
        if manifests:
            yield f"Preparing the data and scoring took {duration(spent[''])}."
        versions = {
            name: " and ".join(sorted(found))
            for name in _LIBRARIES
            if (found := {m["provenance"][name] for m in manifests if m["provenance"].get(name)})
        }
        if versions:
            each = listed(
                [f"{name} {version}" for name, version in versions.items()], most=len(versions)
            )
            yield f"The jobs ran under Snakemake [@molder2021sustainable], with {each}."
