"""The table and the figure of when words are learnt."""

from collections.abc import Iterator

import pandas as pd

from l2tlab.evaluations.word_learning.spec import FREQUENCY, SHORTNESS
from l2tlab.report import plots
from l2tlab.report.formats import Table, mean_and_spread
from l2tlab.report.general import Findings, Part, Report
from l2tlab.report.plots import Axis, Panel, Plot, Series


class WordLearningReport(Report):
    def notices(self, found: Findings) -> Iterator[str]:
        return self.not_compared(found, "their tokenizers keep other words whole")

    def methods(self, found: Findings) -> Iterator[str]:
        for name in self.scored(found):
            yield (
                f"The score `{name}` is Pearson's correlation between a word's log frequency in "
                "the study's corpus and how early it is learnt, in the logarithm of the tokens "
                "read. A word is learnt where its mean surprisal in held-out text, interpolated "
                "between checkpoints, is half-way from a uniform guess to its lowest. Only words "
                "of one token count."
            )

    def score_parts(self, found: Findings, name: str) -> Iterator[Part]:
        rows, panels = [], []
        for arm, scores in found.rows_of(name).groupby("arm", sort=False):
            runs = self.finished(scores["artifact"])
            cells = [
                mean_and_spread(scores.loc[scores["metric"] == metric.name, "value"], metric.name)
                for metric in (FREQUENCY, SHORTNESS)
            ]
            counts = f"{len(runs[0][1]['words']):,}", f"{scores['items'].mean():,.0f}"
            rows.append([arm, str(len(runs)), *counts, *cells])
            if arm not in self.plan.controls:
                words = pd.DataFrame(runs[0][1]["words"], columns=["count", "learnt_at"]).dropna()
                dots = Series(words["count"], words["learnt_at"], line="none", size=3, opacity=0.5)
                x = Axis("Occurrences in the study's corpus", is_log=True, is_count=True)
                y = Axis("Tokens read when it is learnt", is_log=True, is_count=True)
                panels.append(Panel(x, y, [dots], title=plots.short(arm)))
        caption = (
            "How well a word's frequency in the study's corpus, or its shortness, predicts that it "
            "is learnt early, as Pearson's correlation. It is taken over the words that are "
            "learnt after the first checkpoint and by the last."
        )
        headers = ["Arm", "Seeds", "Words", "Learnt", "With frequency", "With shortness"]
        yield Table(name, caption, headers, rows)
        if panels:
            caption = "When each arm learns each word, with its first seed. A dot is one word."
            yield Plot(name, caption, panels[: plots.MOST_ARMS], shares_x=True)
