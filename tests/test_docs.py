"""The manual's examples are valid, and its generated parts are current."""

import re
from pathlib import Path

import jsonschema
import pytest
import yaml
from helpers import (
    KIND_OF_KEY,
    ROOT,
    SMALL_STUDY,
    STORE,
    needs,
    needs_kinds_of,
    run_stages,
    write_study,
)

from l2tlab.study import reference
from l2tlab.study.load import load_study

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, kind):
    return re.findall(rf"```{kind}\n(.*?)```", page.read_text(), re.DOTALL)


EXAMPLES = {f"{p.stem}-{n}": text for p in PAGES for n, text in enumerate(blocks(p, "yaml"))}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_a_valid_study_or_part_of_one(name):
    Path("no_vowels.py").write_text(blocks(ROOT / "docs/objectives.md", "python")[0])
    Path("ideas.py").write_text(blocks(ROOT / "docs/ideas.md", "python")[0])
    example = yaml.safe_load(EXAMPLES[name])
    needs_kinds_of(example)
    if "alphabet" in example:
        Path("fi.yaml").write_text(EXAMPLES[name])
        example = {"corpus": {"files": "text.txt", "language": "fi.yaml"}}
    rest = SMALL_STUDY | {"train": {"tokens": "10M"}} | ({"arms": {}} if "grids" in example else {})
    Path("study.yaml").write_text(yaml.safe_dump(example if "study" in example else rest | example))
    assert load_study(Path("study.yaml")).arms
    jsonschema.validate({"study": "example"} | example, reference.json_schema())


def test_the_manuals_three_ideas_run(quick_trials):
    page = ROOT / "docs/ideas.md"
    Path("ideas.py").write_text(blocks(page, "python")[0])
    plan = run_stages(write_study(**yaml.safe_load(blocks(page, "yaml")[0])))
    scores = {STORE.summary(run.evaluations["question"])["scores"][0]["value"] for run in plan.runs}
    assert len(scores) == 3


def test_editors_take_every_study_and_mark_a_misspelt_key():
    schema = reference.json_schema()
    for path in ROOT.glob("config/**/*.yaml"):
        needs_kinds_of(path)
        jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError, match="tokns"):
        jsonschema.validate({"study": "a", "arms": {"b": {"train": {"tokns": 1}}}}, schema)


def test_the_reference_is_that_of_the_schema():
    needs(*KIND_OF_KEY.values(), "finetuning.probe", "functions")
    assert (ROOT / "docs/study-reference.md").read_text() == reference.markdown(), "run make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
