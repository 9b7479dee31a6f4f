"""The table of how close the synonyms are."""

from l2tlab.report.formats import Table, mean_and_spread
from l2tlab.report.general import Findings, Report, Sections


class SynonymsReport(Report):
    def sections(self, found: Findings) -> Sections:
        rows = []
        for arm, scores in found.rows_of(self.kind.name).groupby("arm", sort=False):
            both = scores.pivot(index="seed", columns="subset", values="value")
            columns = both["synonyms"], both["others"], both["synonyms"] - both["others"]
            rows.append([arm, str(len(both)), *(mean_and_spread(c, "cosine") for c in columns)])
        caption = (
            "The mean cosine between the input embeddings of a word's A form and B form, before "
            "fine-tuning, beside that of forms of different words. A model that has found the "
            "synonyms shows a gap between the two."
        )
        table = Table("synonyms", caption, ["Arm", "Seeds", "Synonyms", "Other pairs", "Gap"], rows)
        yield "Synonyms", [table]
