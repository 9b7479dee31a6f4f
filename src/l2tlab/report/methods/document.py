"""Writes methods.md, methods.tex and references.bib."""

import re
from collections.abc import Callable

from l2tlab.core.files import write_text
from l2tlab.report.formats import in_latex, in_markdown, prose_in_latex, prose_in_markdown
from l2tlab.report.methods import hyperparameters
from l2tlab.report.methods.references import bibliography, references
from l2tlab.report.methods.text import Methods

_CITE = re.compile(r"\[@(\w+)\]")
_LISTS = ("Conditions", "Deviations and caveats")  # each of their sentences is an item
_NOTE = "l2tlab writes this file anew with each report, so edit a copy of it."


def write_methods(methods: Methods, citations: list[str]) -> None:
    known, sections = references(citations), methods.sections()
    cited = {key for sentences in sections.values() for key in _CITE.findall(" ".join(sentences))}
    if further := [f"[@{key}]" for key in known if key not in cited]:
        sections["Further sources"] = [f"The study also draws on {', '.join(further)}."]
    tables = [hyperparameters.table(methods.by_arm)] if methods.by_arm else []

    def written(title: str, prose: Callable[[str], str], links: dict[str, str]) -> list[str]:
        def sentence(text: str) -> str:
            parts = _CITE.split(text)
            return "".join(
                links.get(p, prose(f"[@{p}]")) if n % 2 else prose(p) for n, p in enumerate(parts)
            )

        return list(map(sentence, sections[title]))

    markdown = [f"<!-- {_NOTE} -->", "# Methods"]
    latex = [rf"% {_NOTE} It needs \usepackage{{booktabs,graphicx,natbib}}.", r"\section{Methods}"]
    labels = {key: f"({in_markdown(one.label)})" for key, one in known.items()} | {
        "table": "The table"
    }
    cites = {key: rf"\citep{{{key}}}" for key in known} | {
        "table": r"Table~\ref{tab:hyperparameters}"
    }
    for title in sections:
        plain, typeset = (
            written(title, prose_in_markdown, labels),
            written(title, prose_in_latex, cites),
        )
        markdown.append(f"## {title}")
        latex.append(rf"\subsection{{{in_latex(title)}}}")
        if title in _LISTS:
            markdown.append("\n".join(f"- {text}" for text in plain))
            items = (rf"\item {text}" for text in typeset)
            latex.append("\n".join([r"\begin{itemize}", *items, r"\end{itemize}"]))
        else:
            markdown.append("\n".join(plain))
            latex.append("\n".join(typeset))
        if title == "Models and training":
            markdown += [table.markdown().rstrip() for table in tables]
            latex += [table.latex().rstrip() for table in tables]
    markdown += ["## References", "\n".join(f"- {in_markdown(one.text)}" for one in known.values())]
    folder = methods.plan.folder
    write_text(folder / "methods.md", "\n\n".join(markdown) + "\n")
    write_text(folder / "methods.tex", "\n\n".join(latex) + "\n")
    write_text(folder / "references.bib", bibliography(known))
