"""Snakemake's scheduler stays idle while it waits, however many jobs have finished."""

import threading
import time
from unittest.mock import Mock

from snakemake.scheduling.job_scheduler import JobScheduler

from l2tlab.workflow.snakemake_internals import Session


def test_many_looks_at_the_jobs_leave_one_timer_for_each_delay(monkeypatch):
    for name in ("job_selector", "run", "schedule", "_schedule_reevalutation"):
        monkeypatch.setattr(JobScheduler, name, getattr(JobScheduler, name))  # to restore them
    Session(Mock()).gate_jobs(Mock())
    monkeypatch.setattr(threading, "Timer", timer := Mock())
    monkeypatch.setattr(time, "monotonic", clock := Mock(return_value=100.0))

    def timers_after_many_looks():
        for delay in [1, 60] * 50:
            JobScheduler._schedule_reevalutation(Mock(), delay)
        return [call.args[0] for call in timer.call_args_list]

    assert timers_after_many_looks() == [1, 60]
    clock.return_value += 1  # the first timer has ended, so its look must set the next
    assert timers_after_many_looks() == [1, 60, 1]
