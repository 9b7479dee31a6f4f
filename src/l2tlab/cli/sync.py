"""`l2tlab sync`: copy a study to MLflow, once or until it is finished."""

import sys
import time
from pathlib import Path

from l2tlab.core.store import Store
from l2tlab.study.graph import plan_at
from l2tlab.tracking.connection import Unreachable, connect
from l2tlab.tracking.mirror import mirror


def sync_study(study: Path, watch: bool, interval: float) -> None:
    plan, store = plan_at(study), Store()
    while True:
        is_finished = not plan.to_run(store)
        try:
            with connect(store) as client:
                updated = mirror(plan, store, client)
            print(f"MLflow: {updated} run(s) added or updated in '{plan.study}'", flush=True)
            if is_finished or not watch:
                return
        except Unreachable as error:
            if not watch:
                raise
            print(error, file=sys.stderr)
        time.sleep(interval)
