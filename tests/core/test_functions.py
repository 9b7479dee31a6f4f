"""What a user's function is fingerprinted by."""

import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from helpers import STORE, write_file

from l2tlab.core import functions
from l2tlab.core.functions import FunctionKind
from l2tlab.core.planned_functions import plan_function

pytestmark = pytest.mark.usefixtures("quick_trials")
KIND = FunctionKind("loss", "losses", "l2tlab.losses", {})
MINE = "SCALE = 2\n\ndef helper():\n    return SCALE\n\ndef mine(batch):\n    return helper()\n"


def source(name="mine", **options):
    return plan_function(KIND, name, options, None, STORE).description.source


@pytest.mark.parametrize(
    ("code", "counts"),
    [
        (MINE.replace("2", "3"), True),
        (MINE.replace("return SCALE", "return -SCALE"), True),
        (MINE + "SCALE += 1\n", True),
        (MINE + "X = print()\n", True),
        (MINE + "def wrap(f):\n    return f\n@wrap\ndef other():\n    pass\n", True),
        (MINE + "import re\nWORD = re.compile('a')\n", False),
        (MINE + "import torch\n@torch.no_grad()\ndef other():\n    return 1\n", False),
    ],
)
def test_only_what_can_act_on_a_function_counts(code, counts):
    before = source(file=str(write_file("ideas.py", MINE)))
    assert (source(file=str(write_file("ideas.py", code))) != before) == counts


@pytest.mark.parametrize(
    ("name", "reading"),
    [
        ("w.txt", "if os.path.exists('w.txt'):\n    open('w.txt').read()\n"),
        ("lists/w.txt", "try:\n    open('lists/w.txt').read()\nexcept OSError:\n    pass\n"),
    ],
)
def test_a_file_that_appears_later_counts_and_a_packages_metadata_does_not(name, reading):
    Path("lists").mkdir(), Path("other-1.dist-info").mkdir()
    write_file("other-1.dist-info/METADATA", "1")
    write_file("ideas.py", f"import os\nopen('other-1.dist-info/METADATA').read()\n{reading}{MINE}")
    before = source(file="ideas.py")
    write_file("other-1.dist-info/METADATA", "2"), write_file("unread.txt", "")
    assert source(file="ideas.py") == before
    write_file(name, "5")
    assert source(file="ideas.py") != before


def test_a_plugin_counts_by_the_function_that_its_entry_point_names(monkeypatch):
    code = "import logging\nlog = logging.getLogger('mine')\n"
    code += "def one(batch):\n    return 1\ndef two(batch):\n    return 2\n"
    monkeypatch.syspath_prepend(Path.cwd())

    def offered(target, text):
        write_file("a_plugin.py", text)
        monkeypatch.delitem(sys.modules, "a_plugin", raising=False)
        point = EntryPoint("mine", f"a_plugin:{target}", KIND.entry_points)
        monkeypatch.setattr(functions, "_installed", lambda group: {"mine": point})
        return source()

    first = offered("one", code)
    assert offered("one", code.replace("return 2", "return 3")) == first
    assert (
        len({first, offered("two", code), offered("one", code.replace("return 1", "return 9"))})
        == 3
    )
