# Snakemake loads this profile every time, and its keys override those of any --profile.
cores: all
keep-going: true
rerun-incomplete: true
rerun-triggers: [mtime]  # fingerprints in the paths decide what reruns
nolock: true             # l2tlab holds locks of its own, which a killed process cannot leave behind
scheduler: greedy        # jobs are independent, and the solver takes seconds on a large grid
quiet: [reason]          # it lists every input; `l2tlab plan` gives the real reasons
