"""The table of punctuation restoration."""

from collections.abc import Iterator

from l2tlab.report.formats import Table, amount, mean_and_spread
from l2tlab.report.general import Findings, Report, Sections


class RestorationReport(Report):
    def notices(self, found: Findings) -> Iterator[str]:
        return self.not_compared(found, "their own settings give them other excerpts to restore")

    def sections(self, found: Findings) -> Sections:
        rows = []
        for arm, scores in found.rows_of(self.kind.name).groupby("arm", sort=False):
            summaries = [self.store.summary(id) for id in scores["artifact"].unique()]
            cells = [
                mean_and_spread(scores.loc[scores["metric"] == metric, "value"], metric)
                for metric in ("f1", "precision", "recall")
            ]
            unfinished = sum(summary["unfinished"] for summary in summaries) / len(summaries)
            cells += [amount(summaries[0]["ceiling"], "f1"), f"{unfinished:.1f}"]
            rows.append([arm, str(len(summaries)), f"{scores['items'].iloc[0]:,}", *cells])
        headers = ["Arm", "Seeds", "Excerpts", "F1", "Precision", "Recall", "Ceiling", "Unfinished"]
        caption = (
            "How well each arm restores the punctuation of held-out text, by word and in percent. "
            "The ceiling is the F1 of the right answers after a round trip through the tokenizer. "
            "An answer is unfinished if it met the length limit, and those are counted for one "
            "run."
        )
        yield "Scores", [Table("restoration", caption, headers, rows)]
