"""Runs the study given by --configfile, or else the demo. The logic lives in src/l2tlab."""

from snakemake.utils import min_version

min_version("9.27")

from l2tlab.cluster.wiring import Wiring

study = Wiring(workflow, config)


wildcard_constraints:
    artifact="[^/]+",


rule all:
    input:
        study.finished_markers,
    localrule: True


# A stage appends to its own log in results/_store/logs. Snakemake would wipe a `log:` at each retry.
include: "rules/data.smk"
include: "rules/models.smk"
include: "rules/results.smk"


onstart:
    study.start()


onsuccess:
    study.succeed()


onerror:
    study.fail()
