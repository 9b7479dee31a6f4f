"""Lists the pairs that an arm gained and lost against its baseline.

Run it as: python gained_and_lost.py results/STUDY EVALUATION ARM BASELINE
"""

import sys

import l2tlab

folder, evaluation, arm, baseline = sys.argv[1:]
pairs = l2tlab.load(folder).items(evaluation)  # one row for each arm, seed and pair

# The share of an arm's seeds that get each pair right.
right = pairs.pivot_table("correct", ["paradigm", "item", "good", "bad"], "arm")
change = (right[arm] - right[baseline]).rename("change")

# A pair counts only if most seeds changed sides, since one seed flips many pairs by chance.
for title, some in {"gained": change[change > 0.5], "lost": change[change < -0.5]}.items():
    print(f"\n{arm} {title} {len(some)} of {len(change)} pairs.")
    if len(some):
        print(some.groupby("paradigm").size().nlargest(3).to_string(header=False))
        print(some.loc[some.abs().nlargest(5).index].reset_index().to_string(index=False))
