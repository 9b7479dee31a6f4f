"""The methods say what ran, and LaTeX and BibTeX take them."""

import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import MIXED, PAIRS, RAW, REPORT, STORE, jobs_of, needs, run_stages, write_study

from l2tlab.report.methods.references import references
from l2tlab.report.writing import write_report


def test_the_methods_give_what_ran_and_compile():
    needs("held_out")
    keys = {
        "corpus": {"held_out": 0.2, "citation": r"Ça & {Là (2020). 100% of #1_text. Us \\ Them."},
        "tune": {"learning_rate": [0.002, 0.007], "tokens": 256},
        "arms": {
            "raw": RAW,
            "my_l2t": MIXED | {"train": {"weight_decay": 0.03}, "losses": {"z_loss": 0.01}},
        },
        "baseline": "raw",
        "evaluate": PAIRS,
    }
    write_report(run_stages(write_study(seeds=[0], **keys)), STORE)
    assert "With too few seeds, no difference was tested" in (REPORT / "methods.md").read_text()
    write_report(plan := run_stages(write_study(seeds=[0, 5], **keys)), STORE)
    text, counts = (REPORT / "methods.md").read_text(), STORE.summary(jobs_of(plan, "shards")[0].id)
    run = STORE.summary(plan.runs[0].model)
    for expected in [
        f"That left {counts['training_documents']} for training",
        f"| Parameters | {run['parameters']:,} | all |",
        f"| Peak learning rate | {run['tuned']['learning_rate']} |",
        "| Weight decay | 0.03 | my\\_l2t |",
        "| Seeds | 0, 5 | all |",
        "The arm `my_l2t` trains on 50% `l2t` and 50% `raw`, in shares of tokens",
        "`z_loss` (weight: 0.01)",
        "accuracy on 50 minimal pairs",
        "paired by seed",
        "of device time on CPU",
        "The seeds were changed after results existed",
    ]:
        assert expected in text
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx,natbib}\begin{document}"
        rf"\input{{{REPORT}/methods}}\bibliographystyle{{plainnat}}"
        rf"\bibliography{{{REPORT}/references}}\end{{document}}"
    )
    latex = ["pdflatex", "-halt-on-error", "paper"]
    for command in (latex, ["bibtex", "paper"], latex, latex):
        done = subprocess.run(command, capture_output=True, input=b"")
        assert done.returncode == 0, done.stdout[-2000:]
    assert (
        b"undefined" not in done.stdout and "Enhancing linguistic" in Path("paper.bbl").read_text()
    )


def test_two_works_of_one_author_and_year_both_keep_their_entries():
    found = references(["Hu, Li and Wu (2020). One. ACL.", "Hu et al. (2020). Two.", "Our notes."])
    assert len(found) == 3 and "author = {{Hu} and {Li} and {Wu}}" in found["hu2020"].entry
    (own,) = references(["Wolf and Fox (2020). Packs."]).values()
    assert "Packs" in own.entry and "Transformers" not in own.entry
