"""The version, and where the Snakefile and its folders are: in a clone, or in the package."""

from pathlib import Path

VERSION = "0.1.0"
PACKAGE = Path(__file__).parent
WORKFLOW = PACKAGE / "workflow" if (PACKAGE / "workflow/Snakefile").exists() else PACKAGE.parents[1]
DEMO = WORKFLOW / "config" / "demo.yaml"
