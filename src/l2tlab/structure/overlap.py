"""A test set against its training set, with no model: overlap, labels and the trivial score."""

from typing import Any

from l2tlab.artifacts.job import Job
from l2tlab.artifacts.store import Store
from l2tlab.errors import UserError
from l2tlab.structure.baselines import trivial_answers
from l2tlab.structure.items import Item, read_items
from l2tlab.structure.sets import check_map, labels_of, renamed
from l2tlab.structure.tasks import TASKS


def _text(item: Item) -> str:
    """Its letters and digits alone, since corpora split and quote one sentence differently."""
    text = "".join([*item.words, item.second]).casefold()
    return "".join(filter(str.isalnum, text)) or text


def compare_sets(job: Job, store: Store) -> dict[str, Any]:
    name, mapping = job.settings["task"], job.settings.get("predictions", {})
    train, test = (read_items(store.input_folder(job, role)) for role in ("train", "test"))
    summary: dict[str, Any] = {"items": len(test)}
    for role in ("train", "dev", "others"):
        seen = {_text(i) for id in job.inputs.get(role, []) for i in read_items(store.folder(id))}
        summary[f"in_{role}"] = sum(_text(item) in seen for item in test)

    wanted, learnt = labels_of(test, name), list(labels_of(train, name))
    check_map(mapping, learnt, "`predictions`")
    given = {fact[0].lower(): fact[0] for fact in renamed([(x,) for x in learnt], name, mapping)}
    unseen = {label: n for label, n in wanted.most_common() if label.lower() not in given}
    if 2 * sum(unseen.values()) > wanted.total():
        own, models = (", ".join(list(labels)[:6]) for labels in (unseen, given.values()))
        raise UserError(
            f"most labels of this set are not in its training set: it has {own}, where a model "
            f"would answer {models}. Map the set's own with `labels`, or the model's with "
            "`predictions`."
        )
    absent = given.keys() - {label.lower() for label in wanted}
    trivial = [renamed(facts, name, mapping) for facts in trivial_answers(name, train, test)]
    return summary | {
        "unseen_labels": list(unseen),
        "unseen_facts": sum(unseen.values()),
        "absent_labels": sorted(given[label] for label in absent),
        "trivial": TASKS[name].score(test, trivial, generated=False)[TASKS[name].metric],
    }
