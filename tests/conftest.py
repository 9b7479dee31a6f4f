import contextlib
import gc
import os
import pkgutil
import sys
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

import forking
import helpers
import hub as stand_in_hub
import pytest
import reuse
from hypothesis import settings

from l2tlab import cli
from l2tlab.cli.project import snakemake_command
from l2tlab.core import completion
from l2tlab.core.job import Job
from l2tlab.core.plugins import fresh_process, functions, user_code
from l2tlab.data.grammar import GrammarJob
from l2tlab.study.grids import merge

gc.set_threshold(100_000)  # as the command line does
os.fsync = lambda _: None  # no test cuts the power, and a toy job would mostly wait for the disk
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Before torch is imported: results are compared bit for bit, and tests run side by side.
os.environ |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}
for name in ("MLFLOW_TRACKING_URI", "L2TLAB_MIRROR", "L2TLAB_SITE", "L2TLAB_PYTHON"):
    os.environ.pop(name, None)


DRAW = "L2TLAB_TEST_DRAW"  # a variable, so that it reaches forked commands
LIBRARIES = [
    *(f"transformers.models.{name}.modeling_{name}" for name in ("qwen2", "bert")),
    *("torch._dynamo", "torch.distributed.run", "torch._inductor.compile_fx", "torch.profiler"),
    *("smart_open", "matplotlib.backends.backend_pdf"),
]
# The tests that take a quarter of a minute or more. They start first, so that no worker is left
# alone with one of them at the end.
LONGEST = (
    "test_the_tutorial_reaches",
    "test_every_kind_of_job_of_the_second_release",
    "test_each_edit_reruns",
    "test_torch_is_imported_once",
    "test_waves_go_on",
    "test_a_planted_effect",
    "test_a_piped_run",
    "test_doctor_tries_each_shape",
    "test_the_papers_study_has_no_long_step",
    "test_scores_equal_those_of_the_lm_eval_command",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.name.startswith(LONGEST))


@pytest.fixture(scope="session", autouse=True)
def fork_server(request, draw_only_on_request):
    """Started before any test has changed this process. See forking.py."""
    users = (helpers.forked, helpers.snakemake, helpers.start)
    imported = {id(one) for item in request.session.items for one in vars(item.module).values()}
    # Not in pytest's own folder, whose path may be too long for that of a socket.
    with tempfile.TemporaryDirectory() as folder:
        if not imported.isdisjoint(map(id, users)):
            with contextlib.chdir(folder):
                warm_up()
        fresh_process.PYTHON = f"{folder}/python"  # users' functions run in forks too
        functions._installed.cache_clear()
        gc.freeze()  # the libraries are no garbage, and each search of them takes half a second
        with forking.server(Path(folder)):
            yield


@pytest.fixture
def new_interpreters(monkeypatch):
    """Run users' functions as outside the tests, since a fork keeps the server's hash seed."""
    monkeypatch.setattr(fresh_process, "PYTHON", sys.executable)


def warm_up():
    """Do once what each forked command would take seconds for."""
    from snakemake.cli import get_argument_parser
    from transformers.conversion_mapping import get_checkpoint_conversion_mapping

    modules = pkgutil.walk_packages(sys.modules["l2tlab"].__path__, "l2tlab.")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # within torch
        for name in [*LIBRARIES, *(module.name for module in modules)]:
            with contextlib.suppress(ModuleNotFoundError):  # the GPU checks run without extras
                import_module(name)
    get_argument_parser()
    if helpers.HAS_MLFLOW:
        import sqlalchemy

        sqlalchemy.event.listen(sqlalchemy.Engine, "connect", never_wait_for_the_disk)
        helpers.empty_mlflow_database()
        sqlalchemy.orm.configure_mappers()
    completion._provenance()
    get_checkpoint_conversion_mapping("qwen2")
    plan = helpers.plan_at(helpers.write_study(arms={"a": helpers.MIXED}))
    for job in plan.jobs.values():  # each kind builds its validator when it is first read
        helpers.STORE.write_job(job)
        helpers.STORE.job(job.id)


def never_wait_for_the_disk(sqlite, _):
    sqlite.execute("PRAGMA synchronous = OFF")


@pytest.fixture(scope="session")
def earlier_jobs(tmp_path_factory):
    return reuse.EarlierJobs(tmp_path_factory.mktemp("earlier-jobs"))


@pytest.fixture(autouse=True)
def reuse_jobs(request, earlier_jobs, monkeypatch):
    part = request.path.relative_to(Path(__file__).parent).parts[0]
    if kinds := reuse.REUSED_KINDS.get(part):
        for owner in (Job, GrammarJob):
            monkeypatch.setattr(owner, "run", earlier_jobs.run_for_one_test(owner.run, kinds))


@pytest.fixture(scope="session")
def draw_only_on_request():
    """Drawing takes most of a report's time. Without `figures`, their files are empty."""
    from l2tlab.report import writing

    draw = writing.save_plot

    def save(plot, folder):
        if DRAW in os.environ:
            return draw(plot, folder)
        for suffix in ("png", "pdf"):
            (folder / f"{plot.name}.{suffix}").write_bytes(b"")

    writing.save_plot = save


@pytest.fixture
def figures(monkeypatch):
    monkeypatch.setenv(DRAW, "1")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def earlier_defaults(monkeypatch):
    """Have the small study state the defaults of the release da1ac76."""
    monkeypatch.setattr(
        helpers, "SMALL_STUDY", merge(helpers.SMALL_STUDY, helpers.EARLIER_DEFAULTS)
    )


@pytest.fixture(scope="session")
def data():
    """A folder with corpus/*.jsonl.gz and blimp/data/. See docs/development.md."""
    folder = Path(os.environ.get("L2TLAB_TEST_DATA", "unset"))
    if not (folder / "blimp").is_dir():
        pytest.skip("L2TLAB_TEST_DATA does not name a folder of real data")
    return folder


@pytest.fixture
def l2tlab(monkeypatch, capsys):
    """Run a command in this process. Gives its output, or with `fails`, its error message."""

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["l2tlab", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            cli.main()
        assert bool(ended.value.code) == fails, ended.value.code
        return str(ended.value.code) if fails else capsys.readouterr().out

    return run


@pytest.fixture
def quick_trials(monkeypatch):
    """Run users' functions in this process, which is quicker still than a fork."""

    def call(function, *arguments):
        user_code.load_file.cache_clear()
        return function(*arguments)

    monkeypatch.setattr("l2tlab.core.plugins.planning.call_in_fresh_process", call)
    with contextlib.suppress(ImportError):  # that kind may have been removed
        monkeypatch.setattr("l2tlab.evaluations.functions.run.call_in_fresh_process", call)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in hub that serves the folders in `hub/`, to this process and to new ones."""
    import datasets
    from huggingface_hub import HfFileSystem, close_session, constants

    with stand_in_hub.serving(tmp_path / "hub") as server:
        for name, value in server.environment(tmp_path / "cache").items():
            monkeypatch.setenv(name, value)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        for module, name, value in [
            (constants, "ENDPOINT", server.url),
            (constants, "HUGGINGFACE_CO_URL_TEMPLATE", template),
            (constants, "HF_HUB_CACHE", str(tmp_path / "cache/hub")),
            (constants, "HF_HUB_DISABLE_XET", True),
            (datasets.config, "HF_ENDPOINT", server.url),
            (datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache/datasets"),
            (datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False),
        ]:
            monkeypatch.setattr(module, name, value)
        HfFileSystem.clear_instance_cache()
        close_session()  # so that a new one reads `no_proxy`
        yield server
    close_session()


@pytest.fixture
def forked_snakemake(monkeypatch):
    """Let the commands that start Snakemake skip its slow imports."""
    for name in ("run", "doctor"):
        module = import_module(f"l2tlab.cli.{name}")
        monkeypatch.setattr(
            module, "snakemake_command", lambda *given: helpers.forked(snakemake_command(*given))
        )
