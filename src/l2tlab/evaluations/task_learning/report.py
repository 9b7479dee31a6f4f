"""The table that says which of its tasks each arm has learnt."""

from collections.abc import Iterator

import pandas as pd

from l2tlab.core.values import listed
from l2tlab.evaluations.task_learning.jobs import OWN, SAVED, SWAPPED
from l2tlab.report import plots
from l2tlab.report.formats import Table, amount, file_name, mean_and_spread
from l2tlab.report.general import Findings, Report, Sections
from l2tlab.report.plots import Axis, Panel, Plot

_LEARNT, _IN_PART = 0.5, 0.1  # shares of the loss that the right input saves


class TaskLearningReport(Report):
    def _saved(self, found: Findings) -> pd.DataFrame:
        rows = found.rows_of(self.kind.name)
        return rows[rows["metric"] == SAVED.name]

    def notices(self, found: Findings) -> Iterator[str]:
        finals = self._saved(found).query("final")
        best = finals.groupby(["arm", "subset"])["value"].mean().groupby("arm").max()
        if arms := list(best.index[best < _IN_PART]):
            yield (
                f"The models of {listed(arms)} predict the answers of all their tasks about as "
                "well after another example's input. Unless those tasks only ask for a text to be "
                "continued, they are not learnt, so the study cannot show what learning them does."
            )

    def sections(self, found: Findings) -> Sections:
        yield "Tasks", [self._table(found), *self._curves(found)]

    def _table(self, found: Findings) -> Table:
        finals, rows = found.rows_of(self.kind.name).query("final"), []
        for (arm, task), scores in finals.groupby(["arm", "subset"], sort=False):
            values = scores.pivot(index="seed", columns="metric", values="value")
            saved = values[SAVED.name]
            word = "yes" if saved.mean() >= _LEARNT else "no"
            if _IN_PART <= saved.mean() < _LEARNT:
                word = "in part"
            cells = [amount(values[metric.name].mean(), metric.name) for metric in (OWN, SWAPPED)]
            cells.append(mean_and_spread(saved, SAVED.name))
            rows.append([arm, task, word, f"{scores['items'].iloc[0]:,}", *cells])
        caption = (
            "Whether each arm has learnt its tasks. The loss on the answers of held-out examples, "
            "in bits per token, is taken after their own inputs and after those of other examples. "
            f"A task is learnt if its own input saves {_LEARNT:.0%} of the loss, and in part from "
            f"{_IN_PART:.0%}. Copying the input is enough for that where the answer repeats it, "
            "and no model can save much where the input only begins the answer's text. A task "
            "of which the held-out text gives fewer than two examples is left out."
        )
        headers = ["Arm", "Task", "Learnt", "Examples", "Own input", "Other input", "Saved (%)"]
        return Table(self.kind.name, caption, headers, rows, labels=3)

    def _curves(self, found: Findings) -> Iterator[Plot]:
        saved = self._saved(found)
        if saved["final"].all():
            return
        caption = (
            "The share of the loss on a task's answers that their own inputs save, over training. "
            "A line is an arm's mean, in a band that spans its seeds."
        )
        x, y = Axis("Tokens", is_count=True), Axis("Loss saved (%)")
        for name, arms in plots.by_figure(file_name(self.kind.name), saved["arm"].unique()):
            styles = plots.styles_of(arms)
            tasks = saved[saved["arm"].isin(arms)].groupby("subset", sort=False)
            panels = [
                Panel(x, y, plots.arm_curves(rows, "tokens", styles), title=plots.short(task))
                for task, rows in tasks
            ]
            yield Plot(name, caption, panels, height=1.6, shares_x=True)
