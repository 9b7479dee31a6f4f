"""The sentences of the methods. `[@key]` cites a reference, and backticks mark a name."""

from collections.abc import Iterator
from typing import Any

from l2tlab.core.job import Job
from l2tlab.core.store import Store
from l2tlab.core.values import abbreviate, abbreviate_bytes, counted, duration, listed
from l2tlab.data.stages import DATASET, SHARDS, TOKENIZER
from l2tlab.report import data_tables
from l2tlab.report.formats import amount, measured_on, unit
from l2tlab.report.general import Findings, Report
from l2tlab.report.methods import hyperparameters
from l2tlab.statistics.comparisons import VERDICT
from l2tlab.statistics.questions import SCRAMBLED, TWIN
from l2tlab.statistics.signal import CLEAR
from l2tlab.statistics.student import ALPHA
from l2tlab.study.plan import Plan

_CONTROLS = {
    SCRAMBLED: "is a control in which the words of each document are shuffled, and must do worse",
    TWIN: "is a control that repeats its baseline under other seeds, and must not differ",
}
_LIBRARIES = ("l2tlab", "commit", "python", "torch", "transformers", "tokenizers")
_ALL = 10**6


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
            "Data": self.data(),
            "Conditions": list(self._arms()),
            "Models and training": list(self._training()),
            "Evaluation": list(measured),
            "Statistical test": list(self._test()),
            "Compute": list(self._compute()),
            "Deviations and caveats": self.notices or ["l2tlab recorded none."],
        }
        return {title: sentences for title, sentences in found.items() if sentences}

    def data(self) -> list[str]:
        return [*self._corpora(), *self._tokenizers()]

    def _finished(self, jobs: list[Job]) -> Iterator[tuple[Job, dict[str, Any]]]:
        return ((j, self.store.summary(j.id)) for j in jobs if self.store.is_finished(j.id))

    def _corpora(self) -> Iterator[str]:
        for job, counts in self._finished(SHARDS.among(self.plan.jobs)):
            name = self.plan.role_of[job.id].removeprefix("shard ")
            dropped = {"empty": "empty", "duplicates": "exact duplicates"}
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
        for name, corpus, counts in data_tables.transform_counts(self.plan, self.store):
            yield (
                f"In {corpus}, the transform `{name}` changed {counts['changed']:,} and dropped "
                f"{counts['dropped']:,} of {counts['read']:,} {counts['unit']}s."
            )

    def _source(self, shards: Job) -> str:
        if shards.files:
            return f"the text of {counted(len(shards.files), 'local file')}"
        source = self.plan.jobs[shards.input("source")]
        if source.stage is DATASET and source.settings.name:
            own, first = source.settings, "the first rows of " * bool(source.settings.max_bytes)
            text = f"{first}`{own.name}`" + f" (subset `{own.config}`)" * bool(own.config)
            pinned = (summary["revision"][:12] for _, summary in self._finished([source]))
            return text + "".join(f", at revision `{commit}`" for commit in pinned)
        known = {
            "grammar": "synthetic English, made by a small grammar",
            "pseudo": "an artificial language of synonyms [@chiang2023]",
            "formal": f"the formal language `{source.name}`",
            "dataset": "a local dataset",
        }
        return known.get(source.kind, f"the download `{source.name}`")

    def _tokenizers(self) -> Iterator[str]:
        made = list(self._finished(TOKENIZER.among(self.plan.jobs)))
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
        if any("l2t" in (keys["mix"] or {}) for keys in self.plan.arms.values()):
            yield (
                "`raw` is next-token prediction on plain text, and `l2t` is a mixture of "
                "language-learning tasks [@yamaguchi2026]."
            )

    def condition(self, arm: str) -> str:
        keys = self.plan.arms[arm]
        origin = keys["start_from"] or keys["model"]["pretrained"]
        if arm in self.plan.controls:
            return _CONTROLS[self.plan.controls[arm]]
        if keys["weights"]:
            return f"is not trained, and has `{keys['weights']}` weights"
        if not (keys["mix"] or keys["curriculum"]):
            return f"is the existing model `{origin}`"
        if arm not in self.trained:
            return "has not been trained yet"

        def mix(shares: dict[str, float]) -> str:
            used, total = (
                {name: share for name, share in shares.items() if share},
                sum(shares.values()),
            )
            each = [f"{100 * share / total:.3g}% `{name}`" for name, share in used.items()]
            return " and ".join(each) if each[1:] else f"`{min(used)}` alone"

        phases = (f"{mix(p['mix'])} at {p['at']:.0%} of the run" for p in keys["curriculum"] or [])
        text = f"continues from `{origin}`, and " * bool(origin) + "trains on "
        text += "; then ".join(phases) or mix(keys["mix"])
        if keys["curriculum"]:
            text += f" (with {keys['transition'].replace('steps', 'abrupt')} transitions)"
        streams = self.store.summary(self.trained[arm][0].id)["streams"]
        if len(streams) > 1:
            apart = "the same" if keys["scenario"] == "shared" else "disjoint"
            text += f", in shares of {keys['mix_unit']}"
            text += f", where raw text and tasks read {apart} documents" * ("raw" in streams)
        passes = max(one["passes"] for one in streams.values())
        text += f". It makes {'at most ' * (len(streams) > 1)}{passes:.2g} passes over its text"
        further = {
            "Its transforms are": dict.fromkeys(keys["corpus"].get("transforms", [])),
            "Its losses have the weights and settings": keys.get("losses"),
            "Its objectives have the settings": {k: v for k, v in keys["objectives"].items() if v},
        }
        for opening, own in further.items():
            each = [f"`{name}`" + _settings(value) for name, value in (own or {}).items()]
            text += f". {opening} {listed(each, most=_ALL)}" * bool(each)
        return text

    def _training(self) -> Iterator[str]:
        if not self.by_arm:
            return

        def values(name: str) -> str:
            return " or ".join(dict.fromkeys(own[name] for own in self.by_arm.values()))

        summaries = [self.store.summary(run.id) for runs in self.trained.values() for run in runs]
        sizes, tokens = (
            " or ".join(map(abbreviate, sorted({summary[key] for summary in summaries})))
            for key in ("parameters", "tokens")
        )
        optimiser = values("Optimiser").replace("Muon", "Muon [@jordan2024]")
        counts = sorted({len(runs) for runs in self.trained.values()})
        yield (
            f"We pre-trained {counted(len(summaries), 'model')} of {sizes} parameters with "
            f"Transformers [@wolf2020], each on {tokens} tokens, with {optimiser}. Each arm has "
            f"{' or '.join(counted(n, 'seed') for n in counts)}. [@table] gives the "
            "hyperparameters."
        )
        for key, what in (("init_seed", "first weights"), ("order_seed", "order of the data")):
            if fixed := [
                arm for arm in self.trained if self.plan.arms[arm].get(key, "run") != "run"
            ]:
                yield f"In {_names(fixed)}, all seeds share the {what}."
        if tuned := [arm for arm in self.plan.choices if arm in self.trained]:
            tried = {k: v for arm in tuned for k, v in self.plan.arms[arm]["tune"].items() if v}
            yield (
                f"For {_names(tuned)}, we chose among short runs{_settings(tried)} by the loss on "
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
        if rows["pooled_arms"].isna().any():
            which = "Other" if rows["pooled_arms"].notna().any() else "The"
            yield (
                f"{which} differences were tested by a two-sided t test, paired by seed where the "
                "two arms share their seeds, and else with Welch's standard error."
            )
        yield (
            f"We corrected for all the study's questions by Holm's method [@holm1979], at a level "
            f"of {ALPHA}. The 95% intervals are not corrected."
        )
        stated = rows.dropna(subset="margin").itertuples()
        if margins := dict.fromkeys(
            f"{amount(r.margin, r.metric)} {unit(r.metric)}" for r in stated
        ):
            yield (
                "Two arms count as equivalent if two one-sided tests, corrected likewise, place "
                f"their difference within {' or '.join(margins)}."
            )
        if rows["floor"].notna().any():
            yield (
                f"A comparison gets no verdict unless one of its arms stands {CLEAR} standard "
                "deviations over seeds above the floor, which is the score that takes no model."
            )

    def _compute(self) -> Iterator[str]:
        manifests = [self.store.manifest(id) for id in self.plan.jobs if self.store.is_finished(id)]
        runs = [self.store.summary(run.id) for own in self.trained.values() for run in own]
        if runs:
            spent = data_tables.seconds_spent(self.plan, self.store)
            devices = " and ".join(sorted({run["device"] for run in runs}))
            yield (
                f"Pre-training took {duration(spent['pretrain'])} of device time on {devices}"
                + f", and fine-tuning {duration(spent['finetune'])}" * bool(spent["finetune"])
                + f". Preparing the data and scoring took {duration(spent[''])}."
            )
        versions = {
            name: " and ".join(sorted(found))
            for name in _LIBRARIES
            if (found := {m["provenance"][name] for m in manifests if m["provenance"].get(name)})
        }
        if versions:
            each = listed([f"{name} {version}" for name, version in versions.items()], most=_ALL)
            yield f"The jobs ran under Snakemake [@molder2021], with these versions: {each}."


def _settings(values: Any) -> str:
    if not isinstance(values, dict) or not values:
        return ""
    return f" ({', '.join(f'{key}: {value}' for key, value in values.items())})"
