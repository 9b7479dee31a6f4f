"""Fills the report's one page, which holds its own styles, scripts and data."""

import functools
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from l2tlab.project import VERSION
from l2tlab.report.formats import Table, with_code
from l2tlab.report.general import Part
from l2tlab.report.plots import Plot
from l2tlab.report.widgets import SCRIPTS, Widget, interactive
from l2tlab.study.plan import Plan


def render(plan: Plan, sections: dict[str, list[Part]], **content: Any) -> str:
    shown = {title: list(filter(None, map(_on_page, parts))) for title, parts in sections.items()}
    widgets = [part for parts in shown.values() for part in parts if isinstance(part, Widget)]
    paths = [SCRIPTS / "page.js", *dict.fromkeys(widget.script for widget in widgets)]
    baselines = set(plan.baselines.values())
    pages = jinja2.Environment(loader=jinja2.PackageLoader("l2tlab.report", "."), autoescape=True)
    pages.filters["prose"] = _prose
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return pages.get_template("report.html").render(
        plan=plan,
        study={"arms": list(plan.runs_by_arm), "baseline": len(baselines) == 1 and min(baselines)},
        sections={title: parts for title, parts in shown.items() if parts},
        scripts=[_plotly()] * bool(widgets) + [path.read_text("utf-8") for path in paths],
        version=VERSION,
        **content,
    )


def _on_page(part: Part) -> Table | Widget | None:
    if isinstance(part, Plot):
        return None if part.is_explored else interactive(part)
    return part.without_empty_columns() if isinstance(part, Table) else part


def _prose(text: str) -> Markup:
    return Markup(with_code(text, escape, lambda code: f"<code>{escape(code)}</code>"))


@functools.cache
def _plotly() -> str:
    """Only the script of the `plotly` package is used, so its Python is never imported."""
    script = metadata.distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    return Path(str(script)).read_text("utf-8")
