"""Every arm whose tokens are the pseudo-language's words has its embeddings compared."""

from l2tlab.core.job import Stage
from l2tlab.data.pseudo_schema import Pseudo
from l2tlab.statistics.metrics import Metric
from l2tlab.study.evaluation import Evaluation
from l2tlab.study.plan import Run

SCORE = Stage("synonyms", "evaluate", Pseudo, f"{__package__}.run:evaluate_synonyms", is_quick=True)


class Synonyms(Evaluation):
    name = "synonyms"
    metrics = (Metric("cosine", unit="cosine"),)
    decides = False
    report = f"{__package__}.report:SynonymsReport"

    def add_to_run(self, run: Run) -> None:
        if language := self.study.arms[self.study.lineage(run.arm)[-1]].own_language:
            self.add_score(run, self.name, SCORE.job(self.name, language.part()))


EVALUATION = Synonyms
