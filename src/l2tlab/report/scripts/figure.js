// Draws the marks that widgets.py has read from a figure.
"use strict";
widgets.figure = (root, panels) => {
  const marks = panels.flatMap((panel) => panel.marks).filter((mark) => mark.name);
  const colours = new Map(marks.map((mark) => [mark.name, mark.colour]));
  const hidden = new Set();
  const grid = element("div", { className: "panels" });
  // A difference is named "arm − baseline".
  const isShown = ({ name = "" }) => !hidden.has(name) && !hiddenArms.has(name.split(" − ")[0]);

  function axisOf({ is_log, is_inverted, ticks }) {
    const axis = { type: is_log ? "log" : "linear", autorange: is_inverted ? "reversed" : true };
    if (!ticks) return is_log ? { ...axis, dtick: 1 } : axis;
    return { ...axis, tickvals: ticks[0], ticktext: ticks[1].map((text) => wrapped(text, 18)) };
  }

  function traceOf(mark, panel) {
    const { x, y, colour: color } = mark;
    if (mark.kind === "text") {
      const textfont = { color, size: 9 };
      return { x, y, mode: "text", text: [plain(mark.text)], textfont, hoverinfo: "skip" };
    }
    if (mark.kind === "band") {
      const fill = { fill: "toself", fillcolor: `${color}2e`, line: { width: 0 } };
      return { x, y, mode: "lines", hoverinfo: "skip", ...fill };
    }
    const valueOn = ({ ticks }, value) => ticks?.[1][ticks[0].indexOf(value)] ?? value;
    const said = (axis, value) => wrapped(`${axis.label || "At"}: ${valueOn(axis, value)}`, 40);
    const lines = (n) => [wrapped(mark.name, 40), said(panel.x, x[n]), said(panel.y, y[n])];
    const symbol = (mark.symbol || "circle") + (mark.is_hollow ? "-open" : "");
    return {
      ...{ x, y, hoverinfo: "text", hovertext: x.map((_, n) => lines(n).filter(Boolean).join("<br>")) },
      mode: [mark.dash && "lines", mark.symbol && "markers"].filter(Boolean).join("+"),
      line: { color, dash: mark.dash ?? "solid", width: 1.5 },
      marker: { color, symbol, size: 1.6 * (mark.size ?? 4) },
    };
  }

  function redraw() {
    clear(grid);
    const drawings = panels.map((panel) => {
      const shown = panel.marks.filter(isShown);
      const axes = { horizontal: "y", vertical: "x" };
      const ruleOf = (mark, axis) => rule(axis, mark[axis][0], mark.dash, mark.colour);
      const shapes = shown.filter((m) => axes[m.kind]).map((m) => ruleOf(m, axes[m.kind]));
      const drawing = draw(grid, {
        ...{ title: panel.title, x: panel.x.label, y: panel.y.label },
        height: Math.max(280, 60 + 26 * (panel.y.ticks?.[0].length ?? 0)),
        traces: shown.filter((mark) => !axes[mark.kind]).map((mark) => traceOf(mark, panel)),
        layout: { shapes, xaxis: axisOf(panel.x), yaxis: axisOf(panel.y) },
      });
      if (panel.note) grid.lastChild.append(element("pre", { textContent: panel.note }));
      return drawing;
    });
    drawings.forEach((drawing) => drawing());
  }

  root.append(toggles([...colours.keys()], (name) => colours.get(name), hidden, redraw), grid);
  keepDrawn(redraw);
};
