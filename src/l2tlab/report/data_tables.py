"""Tables of what went into each arm: its text, its tokens, its settings and its compute."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from l2tlab.core.job import Summary, flatten
from l2tlab.core.store import Store
from l2tlab.core.values import abbreviate, abbreviate_bytes, duration, listed
from l2tlab.data.stages import ShardsJob, StreamJob
from l2tlab.report import plots
from l2tlab.report.formats import MISSING, Table, decimal, percent
from l2tlab.report.general import Part, Report, finished
from l2tlab.report.plots import Axis, Panel, Plot, Series, short
from l2tlab.statistics.questions import SCRAMBLED, TWIN
from l2tlab.study.plan import Plan
from l2tlab.study.results import trained_tokens
from l2tlab.training.repetition import read_in_other_streams
from l2tlab.training.schema import OF_BUILT_IN_OPTIMIZERS
from l2tlab.training.stages import RunJob, TrunkJob
from l2tlab.training.tuning import TUNABLE, ChoiceJob, Point, at_an_edge, is_number, shown

_KNOWN_AFTER_RUNNING = ("parameters", "precision", "device")
_LIBRARIES = ("torch", "transformers", "tokenizers")
OF_THE_MACHINE = ("precision", "device", *_LIBRARIES)
_CONTROLS = {SCRAMBLED: "the words of each document are shuffled", TWIN: "other seeds"}


def trained(plan: Plan, store: Store) -> dict[str, list[RunJob]]:
    """The finished training jobs of each arm that has any."""
    jobs: dict[str, list[RunJob]] = {}
    for run in plan.runs:
        if run.model in plan.trained and store.is_finished(run.model):
            jobs.setdefault(run.arm, []).append(plan.trained[run.model])
    return {arm: jobs[arm] for arm in plan.runs_by_arm if arm in jobs}


def corpus_table(plan: Plan, store: Store) -> Table:
    keys = ["documents_read", "empty", "duplicates", "past_size_limit"]
    keys += ["held_out_documents", "training_documents"]
    rows = []
    for job, summary in finished(ShardsJob.among(plan.jobs), store):
        counts = [f"{summary.get(key, 0):,}" for key in keys]
        rows.append([job.corpus, *counts, abbreviate_bytes(summary["training_bytes"])])
    headers = ["Corpus", "Read", "Empty", "Duplicates", "Past the size limit", "Held out"]
    caption = "The documents of each corpus: how many were read, dropped, held out and trained on."
    return Table("corpus", caption, [*headers, "For training", "Size"], rows)


def transform_counts(plan: Plan, store: Store) -> Iterator[tuple[str, str, Summary]]:
    """Each transform's name, corpus and counts, summed over the shards if all are done."""
    for corpus, about in plan.sections["transformed"].items():
        if all(map(store.is_finished, about["jobs"])):
            shards = [store.summary(id)["transforms"] for id in about["jobs"]]
            for name, *counts in zip(about["names"], *shards, strict=True):
                sums = {key: sum(one[key] for one in counts) for key in counts[0] if key != "unit"}
                yield name, corpus, sums | {"unit": counts[0]["unit"]}


def transform_table(plan: Plan, store: Store) -> Table:
    rows = []
    for name, corpus, counts in transform_counts(plan, store):
        cells = [f"{counts[key]:,}" for key in ("read", "changed", "dropped", "words_before")]
        left = percent(counts["words_after"], counts["words_before"])
        rows.append([corpus, name, f"{counts['unit']}s", *cells, left])
    headers = ["Corpus", "Transform", "Unit", "Read", "Changed", "Dropped", "Words", "Words left"]
    caption = "What each transform did to the training documents."
    return Table("transforms", caption, headers, rows, labels=3)


def token_table(plan: Plan, store: Store) -> Table:
    rows = []
    for arm, runs in trained(plan, store).items():
        summaries = [store.summary(run.id)["streams"] for run in runs]
        elsewhere = read_in_other_streams(runs[0], store)
        for name in summaries[0]:
            seen, supervised, passes, read, new = (
                sum(summary[name][key] for summary in summaries) / len(runs)
                for key in ("tokens", "supervised", "passes", "rows", "new_rows")
            )
            passes += elsewhere[name].passes
            unique = seen * new / max(1, read) * elsewhere[name].unread
            counts = map(abbreviate, (seen, supervised, unique))
            rows.append([arm, runs[0].settings.mix_key(name), *counts, f"{passes:.2f}"])
    caption = (
        "The tokens that one run of each arm read, without padding. Supervised tokens are those "
        "that carry loss. Unique tokens count each row of a stream once. "
        "With `start_from`, passes include those of earlier runs "
        "over the same documents, by any objective, and what they read is not unique."
    )
    headers = ["Arm", "Objective", "Seen", "Supervised", "Unique", "Passes"]
    return Table("tokens", caption, headers, rows, labels=2)


def stream_tables(plan: Plan, store: Store) -> list[Table]:
    readers: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for arm, runs in trained(plan, store).items():
        for name, ids in sorted(runs[0].streams.items()):
            if all(map(store.is_finished, ids)):
                readers.setdefault((name, tuple(ids)), []).append(arm)
    made, lost = [], []
    for (name, shards), arms in readers.items():
        total: Counter[str] = Counter()
        for summary in map(store.summary, shards):
            sizes = {key: summary[key] for key in ("positions", "padding")}
            total.update(summary["counts"] | sizes)
        label = listed(arms, most=1)
        examples = sum(n for key, n in total.items() if key.startswith("examples/"))
        row = [label, name, f"{total['documents']:,}", f"{examples:,}" if examples else MISSING]
        row.append(abbreviate(total["positions"] - total["padding"]))
        row.append(percent(total["padding"], total["positions"]))
        made.append([*row, f"{total['words_skipped']:,}", f"{total['unknown_tokens']:,}"])
        for key, count in sorted(total.items()):
            what, _, reason = key.partition("_skipped/")
            if reason:
                lost.append([label, name, what, reason, f"{count:,}"])
    headers = ["Arms", "Objective", "Documents", "Examples", "Tokens", "Padding"]
    headers += ["Words left out", "Unknown tokens"]
    reasons = ["Arms", "Objective", "Unit", "Reason", "Count"]
    of_made = (
        "The training text that each objective made of its documents, for an arm's first seed. "
        "Words are left out where a task cannot use a chunk or a document."
    )
    of_lost = "The text that a task could not use, and that no model of that arm saw in this form."
    return [
        Table("streams", of_made, headers, made, labels=2),
        Table("skipped", of_lost, reasons, lost, labels=4),
    ]


def _facts(arm: str, plan: Plan, store: Store, runs: list[RunJob]) -> dict[str, Any]:
    """An arm's settings by dotted key, with what was only known once it had run."""
    keys = {k: v for k, v in plan.arms[arm].items() if k not in ("resources", "baseline")}
    phases = keys.pop("curriculum") or [{"mix": keys["mix"] or {}}]
    keys["mix"] = "; ".join(
        (f"at {phase['at']:g}: " if "at" in phase else "")
        + ", ".join(f"{name} {share:.3g}" for name, share in phase["mix"].items() if share)
        for phase in phases
    )
    facts = flatten(keys)
    if not (job := plan.trained.get(plan.runs_by_arm[arm][0].model)):
        return facts | {"mix": "not trained"}
    facts["control"] = _CONTROLS.get(plan.controls.get(arm, ""))
    raw = job.streams.get("raw")
    low, high = StreamJob.at(plan.jobs, raw[0]).settings.part if raw else (0, 0)
    facts["documents read as raw text"] = f"{high - low:.0%}"
    facts["tokens with earlier runs"] = f"{trained_tokens(job.id, plan, store):,}"
    # A tokenizer with equal settings is still another one if its corpus is.
    facts["tokenizer"] = job.tokenizer.removeprefix("tokenizer/")
    for key in ChoiceJob.at(plan.jobs, job.tuned).settings.points[0] if job.tuned else []:
        chosen = f" to {shown(store.summary(runs[0].id)['tuned'][key])}" if runs else ""
        facts[f"train.{key}" if key in TUNABLE else key] = f"tuned{chosen}"
    if job.settings.optimizer:  # which these keys do not reach
        facts |= {f"train.{key}": None for key in OF_BUILT_IN_OPTIMIZERS}
    if not runs:
        return facts
    for key in _KNOWN_AFTER_RUNNING:
        facts[key] = " and ".join(sorted({str(store.summary(run.id)[key]) for run in runs}))
    for name in _LIBRARIES:
        versions = {str(store.manifest(run.id)["provenance"].get(name)) for run in runs}
        facts[name] = " and ".join(sorted(versions))
    return facts


def settings_by_arm(plan: Plan, store: Store) -> dict[str, dict[str, str]]:
    """The record from which both the report and the methods tell how arms differ.

    An arm has each key that applies to it, whether or not it sets that key.
    """
    runs = trained(plan, store)
    facts = {arm: _facts(arm, plan, store, runs.get(arm, [])) for arm in plan.runs_by_arm}
    keys = sorted(set().union(*facts.values()), key=lambda key: (key != "mix", key))

    def applies(key: str, arm: str) -> bool:
        if plan.runs_by_arm[arm][0].model in plan.trained:
            return arm in runs or key not in (*_KNOWN_AFTER_RUNNING, *_LIBRARIES)
        stated, used = plan.arms[arm], ["mix", "model", "weights", "start_from"]
        if stated["weights"]:
            used.append("init_seed")
        if stated["weights"] in ("random", "cbow"):
            used += ["tokenizer", "corpus", "corpora", "transforms"]
        return key.partition(".")[0] in used and key != "tokenizer"  # which is a run's own

    return {
        arm: {key: _shown(found.get(key)) for key in keys if applies(key, arm)}
        for arm, found in facts.items()
    }


def difference_table(plan: Plan, store: Store) -> Table:
    facts = settings_by_arm(plan, store)

    def differences(arm: str, baseline: str, prefix: str = "") -> Iterator[list[str]]:
        of_arm, other = facts[arm], facts[baseline]
        for key, value in of_arm.items():
            if other.get(key, value) != value:
                yield [prefix + key, value, other[key]]
        parents = [side["start_from"] for side in (of_arm, other)]
        if all(parent in facts for parent in parents):
            yield from differences(parents[0], parents[1], f"{prefix}run before: ")

    rows = []
    for arm in facts:
        baseline = plan.baselines.get(arm) if plan.baselines else next(iter(facts))
        if baseline not in facts or baseline == arm:
            continue
        found = list(differences(arm, baseline)) or [["none", "", ""]]
        rows += [[arm, baseline, *row] for row in found]
    headers = ["Arm", "Against", "Setting", "In the arm", "In the other"]
    caption = "Every setting in which an arm differs from the arm that it is compared with."
    if not plan.baselines:
        caption = (
            "Every setting in which an arm differs from the first, since there is no baseline."
        )
    return Table("differences", caption, headers, rows, labels=5)


def _shown(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or MISSING
    return MISSING if value is None else str(value)


def contamination_table(plan: Plan, store: Store, reports: list[Report]) -> Table:
    rows, further = [], {k: v for report in reports for k, v in report.search_columns.items()}
    for job, found in finished(plan.searches, store):
        total, seen = found["items"], found["found"]
        cells = [f"{total:,}", f"{seen:,}", percent(seen, total)]
        cells += [str(found.get(key, MISSING)) for key in further]
        rows.append([job.looks_for, job.corpus, *cells])
    headers = ["Evaluation", "Searched", "Items", "Found", "Share", *further.values()]
    items = ", or ".join(report.searched for report in reports if report.searched)
    caption = (
        f"Test items that occur in the training documents, whatever their case and spacing: "
        f"{items}. What a pretrained model saw before the study is unknown."
    )
    return Table("contamination", caption, headers, rows, labels=2)


def seconds_spent(plan: Plan, store: Store) -> defaultdict[str, float]:
    spent: defaultdict[str, float] = defaultdict(float)  # by rule, or "" if it trains no model
    for id in filter(store.is_finished, plan.jobs):
        manifest, job = store.manifest(id), plan.jobs[id]
        if job.trains:
            spent[job.rule] += manifest["summary"]["device_seconds"]
            for trunk in store.finished_job(id).shared_work:
                if trunk in plan.jobs and store.is_finished(trunk):  # which is then counted itself
                    spent[job.rule] -= store.summary(trunk)["device_seconds"]
        elif not job.is_scratch:
            spent[""] += manifest["finished"] - manifest["started"]
            spent[""] += manifest.get("seconds_of_parts", 0)
    return spent


def compute_table(plan: Plan, store: Store) -> Table:
    rows = []
    for arm, runs in trained(plan, store).items():
        summaries = [store.summary(run.id) for run in runs]
        seconds, tokens = (sum(s[key] for s in summaries) for key in ("device_seconds", "tokens"))
        devices = ", ".join(sorted({f"{s['device']} {s['precision']}" for s in summaries}))
        counts = summaries[0]["parameters"], tokens, tokens / max(seconds, 0.01)
        rows.append([arm, devices, str(len(runs)), *map(abbreviate, counts), duration(seconds)])
    spent = seconds_spent(plan, store)
    training, tuning, rest = spent["pretrain"], spent["finetune"], spent[""]
    caption = f"Training took {duration(training)} of device time, "
    caption += "without steps lost to interruptions. "
    if plan.choices:
        caption += "That includes the trials of tuning. "
    if TrunkJob.among(plan.jobs):
        caption += "It counts shared updates once, whereas each row counts all of its own. "
    if tuning:
        caption += f"Fine-tuning took {duration(tuning)}. "
    caption += f"Data and scoring took {duration(rest)}. Reused artifacts are included."
    headers = ["Arm", "Device", "Runs", "Parameters", "Tokens", "Tokens/s/device", "Device time"]
    return Table("compute", caption, headers, rows, labels=2)


class _Sweep(NamedTuple):
    arm: str
    points: list[Point]
    losses: list[float]  # NaN where a trial diverged
    chosen: Point

    def along(self, key: str) -> dict[float, float]:
        """The loss at each value of one setting, with the others at their chosen values."""
        trials = zip(self.points, self.losses, strict=True)
        return {p[key]: loss for p, loss in trials if p | {key: self.chosen[key]} == self.chosen}


def _sweeps(plan: Plan, store: Store) -> Iterator[_Sweep]:
    for arm, id in plan.choices.items():
        if store.is_finished(id):
            found, points = store.summary(id), ChoiceJob.at(plan.jobs, id).settings.points
            losses = [math.nan if loss is None else loss for loss in found["bits_per_byte"]]
            yield _Sweep(arm, points, losses, found["chosen"])


def sweep_notices(plan: Plan, store: Store) -> Iterator[str]:
    arms: dict[tuple[str, str, float], list[str]] = {}
    for sweep in _sweeps(plan, store):
        for key, edge in at_an_edge(sweep.points, sweep.chosen).items():
            arms.setdefault((key, edge, sweep.chosen[key]), []).append(sweep.arm)
    for (key, edge, value), names in arms.items():
        yield (
            f"For {listed(names)}, the best {key} lies at the edge of the sweep: {value:g} is the "
            f"{edge} that was tried. A better one may lie beyond it, which would make the "
            f"comparison unfair, so add a {'higher' if edge == 'highest' else 'lower'} value to "
            f"tune.{key}."
        )


def sweep_parts(plan: Plan, store: Store) -> Iterator[Part]:
    sweeps = list(_sweeps(plan, store))
    keys = sorted({key for sweep in sweeps for key in sweep.chosen})
    for key in keys:
        tuning_it = [s for s in sweeps if all(is_number(point.get(key)) for point in s.points)]
        for name, some in plots.by_figure(f"tuning-{key}", tuning_it):
            yield _plot(name, key, some)
    rows = []
    for sweep in sweeps:
        for point, loss in zip(sweep.points, sweep.losses, strict=True):
            values = (shown(point[key]) if key in point else "fixed" for key in keys)
            result = "diverged" if math.isnan(loss) else decimal(loss, 4)
            rows.append([sweep.arm, *values, result, "yes" if point == sweep.chosen else ""])
    caption = (
        "Every trial, with its loss on the validation text. That is half of the held-out "
        "documents, and the reported scores use the other half. All seeds train with the choice."
    )
    yield Table("tuning", caption, ["Arm", *keys, "Bits per byte", "Chosen"], rows)


def _plot(name: str, key: str, sweeps: Sequence[_Sweep]) -> Plot:
    series, styles = [], plots.styles_of(sweep.arm for sweep in sweeps)
    for sweep in sweeps:
        losses, best, style = sweep.along(key), sweep.chosen[key], styles[sweep.arm]
        label = short(sweep.arm)
        series.append(Series(list(losses), list(losses.values()), style, label, is_hollow=True))
        series.append(Series([best], [losses[best]], style, label, size=8))
    tried = sorted({point[key] for sweep in sweeps for point in sweep.points})
    x = Axis(key, is_log=tried[0] > 0, ticks={value: f"{value:g}" for value in tried})
    caption = (
        f"Each arm's validation loss after a short run at each {key}. The filled point is its "
        "choice, and a trial that diverged has no point."
    )
    return Plot(name, caption, [Panel(x, Axis("Validation loss (bits per byte)"), series)])
