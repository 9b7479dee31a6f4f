"""The command line. Each command imports what it needs itself, so that help appears at once."""

import io
import json
import os
import sys
from enum import StrEnum
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from l2tlab.core.driver import tune_interpreter
from l2tlab.core.errors import UserError
from l2tlab.core.registry import kind_packages
from l2tlab.project import exact_version, identity

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Study = Annotated[Path, Argument(help="A study file.", show_default=False)]
Started = Annotated[
    Path, Argument(help="A study file, or results/<study> for the study as it last ran.")
]


class Variance(StrEnum):
    pooled = "pooled"
    paired = "paired"


@app.callback(invoke_without_command=True)
def about(version: Annotated[bool, Option("--version", help="Print the version.")] = False) -> None:
    """Experiments on pre-training objectives, from one study file to a report."""
    if version:
        print(exact_version(identity()))
        raise typer.Exit


@app.command()
def init(
    folder: Annotated[Path, Argument(help="The folder of the new project.")],
    known: Annotated[
        str | None, Option("--from", help="Start from a known study, such as impossible-languages.")
    ] = None,
) -> None:
    """Start a project folder: a commented study, the profiles, an example objective."""
    from l2tlab.cli.project import start_project

    start_project(folder, known)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(
    study: Study,
    context: typer.Context,
    verbose: Annotated[
        bool, Option("--verbose", help="Show Snakemake's own output in place of the live view.")
    ] = False,
) -> None:
    """Run a study. Further options, such as --profile slurm or -n, go to Snakemake."""
    from l2tlab.cli.run import run_study

    run_study(study, context.args, verbose)


@app.command(context_settings={"ignore_unknown_options": True})
def known(
    names: Annotated[
        list[str] | None,
        Argument(help="The studies, by default all. Options that follow them go to Snakemake."),
    ] = None,
    run: Annotated[bool, Option(help="Run what has not finished.")] = True,
    markdown: Annotated[bool, Option("--markdown", help="As the tables of the manual.")] = False,
) -> None:
    """Run the studies of published findings, and print each result beside the published one."""
    from l2tlab.cli.known import show_known

    show_known(names or [], run, markdown)


@app.command()
def plan(
    study: Study,
    budget: Annotated[float | None, Option(min=0, help="Choose runs for these GPU-hours.")] = None,
    everything: Annotated[bool, Option("--all", help="List every job, however many.")] = False,
) -> None:
    """Show what would run and why, what is reused, and the cost."""
    from l2tlab.cli.plan import show_plan

    show_plan(study, budget, everything)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def doctor(
    context: typer.Context,
    study: Annotated[Path | None, Argument(help="A study file. By default, the demo.")] = None,
    profile: Annotated[str | None, Option(help="Such as slurm, to try a cluster.")] = None,
) -> None:
    """Try a machine or a cluster with a study's models, before the study spends days on it."""
    from l2tlab.cli.doctor import examine

    examine(study, [*context.args, *(["--profile", profile] if profile else [])])


@app.command()
def status(study: Started) -> None:
    """Show each run's state, progress and log."""
    from l2tlab.cli.status import show_status

    show_status(study)


@app.command()
def report(study: Started) -> None:
    """Write the report from whatever has finished, or from the folder of an unpacked export."""
    from l2tlab.core.store import Store
    from l2tlab.report.writing import write_report
    from l2tlab.study.graph import plan_at
    from l2tlab.study.results import place_of_results

    plan = plan_at(study := place_of_results(study))
    report = write_report(plan, Store(plan.folder.parent / Store.root.name))
    if study.is_file():
        plan.save("reported")
    print(report)


@app.command()
def export(
    study: Study,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The archive, or a folder for STUDY.tar.gz.")
    ] = None,
    models: Annotated[
        bool, Option("--models", help="Add each final model, with a model card.")
    ] = False,
    data: Annotated[
        bool, Option(help="Add the local corpora and test sets, and the text of test items.")
    ] = True,
    babylm: Annotated[
        bool, Option("--babylm", help="Write a folder for the BabyLM challenge in its place.")
    ] = False,
) -> None:
    """Make one archive from which a finished study can be read, and run again elsewhere."""
    from l2tlab.cli.export import export_study, export_submission

    if not babylm:
        export_study(study, output, models, data)
    elif data:
        export_submission(study, output)
    else:
        raise UserError("BabyLM's predictions quote the items, so `--babylm` takes no `--no-data`")


@app.command()
def preview(
    objective: Annotated[str, Argument(help="The name of an objective, or of a transform.")],
    files: Annotated[list[str], Argument(help="The files of text that it is tried on.")],
    seed: Annotated[int, Option(help="The data seed.")] = 0,
    limit: Annotated[int | None, Option(min=0, help="Default: 3, or all with --jsonl.")] = None,
    language: Annotated[str | None, Option(help="A language's code, or its file.")] = None,
    study: Annotated[Path | None, Option(help="Take settings and functions from a study.")] = None,
    jsonl: Annotated[bool, Option("--jsonl", help="Print one JSON object per line.")] = False,
) -> None:
    """Show the examples that an objective makes of some text, or what a transform does to it."""
    from l2tlab.cli.preview import Preview

    Preview(objective.lower(), files, seed, limit, language, study, jsonl).show()


@app.command()
def compare(
    results: Annotated[
        Path, Argument(help="A table with arm, seed, evaluation, subset, metric and value.")
    ],
    baseline: Annotated[str, Option(help="The arm that all others are compared with.")],
    variance: Annotated[
        Variance, Option(case_sensitive=False, help="Estimate seed noise from all arms, or two.")
    ] = Variance.pooled,
    margin: Annotated[
        str | None, Option(help="A smaller difference is `equivalent`. For a share, 1% by default.")
    ] = None,
    endpoint: Annotated[
        list[str] | None, Option(help="A score that decides, as EVALUATION or EVALUATION/SUBSET.")
    ] = None,
    arm: Annotated[
        list[str] | None, Option(help="An arm that is asked about. Default: all.")
    ] = None,
    lower: Annotated[list[str] | None, Option(help="A metric of which less is better.")] = None,
    higher: Annotated[list[str] | None, Option(help="A metric of which more is better.")] = None,
    planned_seeds: Annotated[
        str | None,
        Option(help="If seeds may be added after a look: how many were planned, or auto."),
    ] = None,
) -> None:
    """Print comparisons.csv for any table of results, whoever trained the models."""
    from l2tlab.cli.compare import show_comparisons

    options = {"variance": variance.value, "margin": margin, "endpoints": endpoint, "arms": arm}
    show_comparisons(
        results, baseline, lower or [], higher or [], planned_seeds=planned_seeds, **options
    )


@app.command()
def fetch(study: Study) -> None:
    """Download all that a study needs, and fill L2TLAB_MIRROR if it is set."""
    from l2tlab.cli.store import fetch_study

    fetch_study(study)


@app.command()
def sync(
    study: Started,
    watch: Annotated[bool, Option("--watch", help="Keep on until the study ends.")] = False,
    interval: Annotated[float, Option(min=0.1, help="Seconds between syncs.")] = 30,
) -> None:
    """Copy settings, curves and results to MLflow."""
    from l2tlab.cli.sync import sync_study

    sync_study(study, watch, interval)


@app.command()
def gc(
    studies: Annotated[list[Path] | None, Argument(help="Keep what these would use, too.")] = None,
    delete: Annotated[bool, Option("--delete", help="Delete them.")] = False,
) -> None:
    """List the artifacts that no study in results/ used when last run, fetched or reported."""
    from l2tlab.cli.store import collect_garbage

    collect_garbage(studies or [], delete)


@app.command()
def verify(
    folders: Annotated[
        list[Path] | None, Argument(help="Artifacts in results/_store. By default, all of them.")
    ] = None,
    delete: Annotated[
        bool, Option("--delete", help="Delete the damaged ones, and a damaged model's scores.")
    ] = False,
) -> None:
    """Read every file of the store, and list those that no longer match their checksums."""
    from l2tlab.cli.store import verify_store

    verify_store(folders or [], delete)


@app.command()
def schema(
    markdown: Annotated[bool, Option("--markdown", help="As the page of the manual.")] = False,
) -> None:
    """Print the keys of a study as a JSON Schema, for editors."""
    from l2tlab.study import reference

    text = reference.markdown() if markdown else json.dumps(reference.json_schema(), indent=2)
    print(text.rstrip())


@app.command()
def stage(
    folder: Annotated[Path, Argument(help="A job's folder in results/_store.")],
    device: Annotated[str, Option(help="One of auto, cpu, cuda and mps.")] = "auto",
    threads: Annotated[int, Option(help="The cores that the job may use.")] = 1,
    processes: Annotated[int, Option(help="Training processes on each node.")] = 1,
    nodes: Annotated[int, Option(help="The nodes that Slurm has granted.")] = 1,
    gpus: Annotated[int, Option(help="Wait for this many GPUs that no other job holds.")] = 0,
    log: Annotated[Path | None, Option(help="A further log, of this attempt alone.")] = None,
    worker: Annotated[int | None, Option(help="Run only this worker's jobs of a pack.")] = None,
) -> None:
    """Run one job by hand, as Snakemake does."""
    from l2tlab.core.store import job_in
    from l2tlab.workflow.requests import Placement
    from l2tlab.workflow.stage import run_stage

    job, store = job_in(folder)
    if job.workers and worker is None:
        from l2tlab.workflow.packs import run_pack

        run_pack(job, store, threads, log)
    else:
        place = Placement(device, gpus, processes, nodes)
        run_stage(folder, place, threads, *filter(None, [log]), worker=worker or 0)


for package in kind_packages():
    if find_spec(f"{package}.command"):
        app.command()(import_module(f"{package}.command").COMMAND)


def main() -> None:
    tune_interpreter()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may not take all of Unicode
    try:
        app(prog_name="l2tlab")
    except (UserError, OSError) as error:
        if os.environ.get("L2TLAB_TRACEBACK"):
            raise
        sys.exit(f"Error: {error}")
