"""The sections, the notices and the citations of fine-tuning."""

from collections.abc import Iterator, Mapping
from typing import Any

from l2tlab.core.values import counted, listed
from l2tlab.evaluations.finetuning.labelled.catalogue import labelled_sets
from l2tlab.evaluations.finetuning.report import figures, set_tables, tables
from l2tlab.evaluations.finetuning.report.complexity import complexity
from l2tlab.evaluations.finetuning.report.set_tables import NOTABLE
from l2tlab.evaluations.finetuning.stages import FINETUNE
from l2tlab.report.context import MUON
from l2tlab.report.general import Findings, Report, Sections, cited


class FinetuningReport(Report):
    searched = "the sentences of a fine-tuning's test item that have 25 letters or more"

    def floor(self, row: Mapping[str, Any]) -> float | None:
        tests = self.plan.sections["finetunes"][row["evaluation"]]["tests"]
        if row["level"] != "test":
            return None
        return tables.trivial_score(tests[row["subset"]], self.store)

    def sections(self, found: Findings) -> Sections:
        plan, store, tuned = self.plan, self.store, found.results.query("level == 'test'")
        full, sized = tables.at_full_size(tuned, plan), tuned.dropna(subset="train_size")
        yield "Fine-tuning", tables.task_tables(tuned, plan, store)
        yield "Fine-tuning", figures.size_curves(sized, plan, store)
        yield "Fine-tuning", [tables.size_table(sized, plan)]
        yield "Fine-tuning", [*figures.spread_plots(full), tables.stability_table(full, plan)]
        yield "Task complexity", complexity(full, plan, store)
        yield "Labelled sets", set_tables.set_tables(plan, store)

    def methods(self, found: Findings) -> Iterator[str]:
        for name in self.names:
            rows, about = (
                found.finals(name).query("level == 'test'"),
                self.plan.sections["finetunes"][name],
            )
            if rows.empty:
                continue
            tuned = self.plan.jobs[self.plan.jobs[rows["artifact"].iloc[0]].input("model")]
            own, sizes = (
                tuned.settings.tuning,
                listed([f"{n:,}" for n in about["sizes"] or []], 100),
            )
            length = f"{own.updates:,} updates" if own.updates else counted(own.epochs, "epoch")
            how = "to write the answer" if about["mode"] == "generative" else "with a head"
            has_dev = any(role.startswith("dev") for role in tuned.inputs) and own.select == "best"
            tests = rows.groupby("subset", sort=False)["items"].max().items()
            repeats = rows.groupby(["arm", "seed"], dropna=False)["finetune_seed"].nunique().max()
            yield (
                f"For `{name}`, we fine-tuned each final model {how}, on the task `{about['task']}`"
                + f" with training sets of {sizes} items" * bool(sizes)
                + f", for {length} in batches of {own.batch_size}, at a peak learning rate of "
                f"{own.learning_rate:g}, with {counted(repeats, 'fine-tuning seed')}. We kept the "
                f"{'best model on the development set' if has_dev else 'last model'}, and "
                f"report its {rows['metric'].iloc[0]} on "
                f"{listed([f'`{test}` ({items:,.0f} items)' for test, items in tests], 100)}."
            )

    def notices(self, found: Findings) -> Iterator[str]:
        plan = self.plan
        arms = dict.fromkeys(arm for name in self.names for arm in plan.scores[name].arms)
        if lone := [arm for arm in arms if len(plan.runs_by_arm.get(arm, [])) == 1]:
            yield (
                f"{listed(lone)}: one pre-trained model, so the spread and the intervals of its "
                "fine-tuned scores cover fine-tuning alone."
            )
        for job, summary in self.finished(plan.contamination):
            if "labelled" in job.inputs and summary["found"] > NOTABLE * summary["items"]:
                yield (
                    f"{summary['found']:,} of {summary['items']:,} test items of "
                    f"{plan.role_of[job.id].rpartition(' for ')[2]} stand in "
                    f"{plan.corpus_of(job)}, so the arms that read it have seen those sentences, "
                    "without their labels."
                )
        yield from set_tables.notices(plan, self.store)
        yield from tables.unlearnt(found.results.query("level == 'test'"), plan, self.store)

    def citations(self) -> Iterator[str]:
        for about in self.plan.sections["finetunes"].values():
            yield from (cited(labelled_sets()[name]) for name in about["catalogue"])
        tunings = (job.settings.tuning for job in FINETUNE.among(self.plan.jobs))
        yield from (MUON for tuning in tunings if tuning.optimizer == "muon")
