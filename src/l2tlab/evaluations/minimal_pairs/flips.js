// The pairs that an arm gained and lost, by paradigm, with the surprisal of each word.
"use strict";
widgets.flips = (root, comparisons) => {
  const sets = menu("Pairs", () => (fillArms(), redraw()));
  const arms = menu("Arm", () => redraw());
  const list = element("div");
  const text = (tag, textContent) => element(tag, { textContent });

  function fillArms(wanted) {
    const own = comparisons.filter((one) => one.evaluation === sets.select.value);
    arms.fill(own.map((one) => [one.arm, `${one.arm}, against ${one.baseline}`]), wanted);
  }

  // `helps` is the sign of a change in surprisal that favours the good sentence. The first `shared`
  // words are the same in both sentences, and so decide nothing.
  function sentence(label, [words, before, after], helps, shared, { arm, baseline }) {
    const names = before ? [text("small", baseline), text("small", arm)] : [];
    const cells = words.map((word, n) => {
      if (!before) return text("span", word);
      const bits = [before[n], after[n]].map((value) => text("small", value.toFixed(1)));
      const cell = element("span", {}, text("span", word), ...bits);
      const change = helps * (after[n] - before[n]);
      const strength = n < shared ? 0 : Math.min(0.5, Math.abs(change) / 10);
      cell.style.background = `rgba(${change > 0 ? "33, 102, 172" : "214, 60, 50"}, ${strength})`;
      return cell;
    });
    const first = element("span", {}, text("span", label), ...names);
    return element("div", { className: "sentence" }, first, ...cells);
  }

  function pair({ good, bad, margins, context }, comparison) {
    const [before, after] = margins.map((bits) => signed(bits, 2));
    const about =
      (context ? `After “${context}” the` : "The") +
      ` margin of the good sentence is ${before} bits for ${comparison.baseline}, and ${after} for ` +
      `${comparison.arm}.`;
    const shared = good[0].findIndex((word, n) => word !== bad[0][n]);
    const sides = [["Good", good, -1], ["Bad", bad, 1]];
    const sentences = sides.map((side) => sentence(...side, shared, comparison));
    const note = element("p", { className: "about", textContent: about });
    return element("div", { className: "item" }, ...sentences, note);
  }

  function paradigm(own, comparison) {
    const { name, pairs, gained, lost } = own;
    const counts = `: ${gained.count} gained and ${lost.count} lost, of ${pairs}`;
    const summary = element("summary", {}, text("b", name || "All pairs"), counts);
    const body = element("div");
    const made = element("details", { paradigm: name }, summary, body);
    made.ontoggle = () => {
      const parts = Object.entries({ Gained: gained, Lost: lost }).filter(([, kind]) => kind.count);
      const title = (name, { count, shown }) =>
        text("h4", shown.length < count ? `${name}: ${shown.length} of ${count} are shown` : name);
      const each = ([name, kind]) => [title(name, kind), ...kind.shown.map((p) => pair(p, comparison))];
      body.replaceChildren(...(parts.length ? parts.flatMap(each) : [text("p", "No pair flipped.")]));
    };
    return made;
  }

  function redraw() {
    const isChosen = (one) => one.evaluation === sets.select.value && one.arm === arms.select.value;
    const comparison = comparisons.find(isChosen);
    const net = ({ gained, lost }) => Math.abs(gained.count - lost.count);
    const sorted = comparison.paradigms.toSorted((a, b) => net(b) - net(a));
    const made = sorted.map((own) => paradigm(own, comparison));
    const rest = made.slice(MOST_ROWS);
    rest.forEach((one) => (one.hidden = true));
    const more = element("button", { textContent: `Show all ${made.length} paradigms` });
    more.onclick = () => (rest.forEach((one) => (one.hidden = false)), more.remove());
    list.replaceChildren(...made, ...(rest.length ? [more] : []));
  }

  document.addEventListener("score", ({ detail: { evaluation, subset, arm, links } }) => {
    const name = evaluation.replace(/:preference$/, "");
    if (!comparisons.some((one) => one.evaluation === name)) return;
    const open = () => {
      sets.select.value = name;
      fillArms(arm);
      redraw();
      const own = [...list.children].find((one) => one.paradigm === subset);
      if (own) Object.assign(own, { open: true, hidden: false });
      (own ?? root).scrollIntoView();
    };
    links.append(element("button", { textContent: "Show the pairs gained and lost", onclick: open }));
  });

  sets.fill([...new Set(comparisons.map((one) => one.evaluation))].map((name) => [name, name]));
  fillArms();
  root.append(element("div", { className: "menus" }, sets.element, arms.element), list);
  redraw();
};
