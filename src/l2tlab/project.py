"""Where the Snakefile and its folders are: in a clone, or inside the installed package."""

from pathlib import Path

PACKAGE = Path(__file__).parent
WORKFLOW = PACKAGE / "workflow" if (PACKAGE / "workflow").is_dir() else PACKAGE.parents[1]
DEMO = WORKFLOW / "config" / "demo.yaml"
