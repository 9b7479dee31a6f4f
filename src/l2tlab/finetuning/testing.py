"""The `evaluate` stage for a fine-tuned model on one test set."""

import json
from dataclasses import asdict
from typing import Any

from xopen import xopen

from l2tlab.artifacts.job import Job
from l2tlab.artifacts.store import Store, read_versioned
from l2tlab.finetuning.learner import Part
from l2tlab.finetuning.training import RECORD, load_learner
from l2tlab.structure.items import read_items
from l2tlab.structure.sets import renamed
from l2tlab.structure.tasks import TASKS
from l2tlab.study.finetune_schema import Tuning
from l2tlab.training.devices import choose_device
from l2tlab.training.models import final_model

PREDICTIONS = "predictions.jsonl.gz"


def evaluate_structure(job: Job, store: Store) -> dict[str, Any]:
    folder = final_model(job.inputs["model"][0], store)
    record = read_versioned(folder / RECORD)
    tuning, parts = Tuning(**record["tuning"]), [Part(**part) for part in record["parts"]]
    number = [part.name for part in parts].index(job.settings["part"])
    name, task = parts[number].task, TASKS[parts[number].task]
    learner = load_learner(folder, tuning, parts, choose_device(job.resources["device"]))
    learner.model.eval()

    items = read_items(store.input_folder(job, "test"))
    rows, lost = learner.encode(number, items)
    answers = learner.answer(number, items, rows, job.settings.get("beams", 1))
    predicted = [renamed(a.facts, name, job.settings.get("predictions", {})) for a in answers]
    with xopen(store.folder(job.id) / PREDICTIONS, "wt", threads=0, encoding="utf-8") as file:
        for item, answer, facts in zip(items, answers, predicted, strict=True):
            row = {"input": task.source(item), "output": answer.output, "parsed": answer.is_whole}
            row |= {"words": item.words, "gold": item.gold, "predicted": facts}
            file.write(json.dumps(row, ensure_ascii=False) + "\n")

    scores = task.score(items, predicted, generated=tuning.mode == "generative")
    known = {"tokens": 0, "subset": "overall", "items": len(items)}
    return {
        "unparsable": sum(not answer.is_whole for answer in answers),
        "lost": {"items": len(items), **asdict(lost)},
        "scores": [
            known | {"level": "test" if m == task.metric else "detail", "metric": m, "value": value}
            for m, value in scores.items()
        ],
    }
