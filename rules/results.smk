"""What is made from all the artifacts. A marker's name changes whenever its result would."""


rule report:
    input:
        study.targets,
    output:
        touch(study.report_marker),
        report(f"{study.folder}/report.html", category="Report"),
        report(f"{study.folder}/results.csv", category="Results"),
        report(f"{study.folder}/comparisons.csv", category="Results"),
        report(directory(f"{study.folder}/figures"), patterns=["{name}.png"], category="Figures"),
        report(directory(f"{study.folder}/tables"), patterns=["{name}.tex"], category="Tables"),
    log:
        f"{study.folder}/report.log",
    params:
        command=study.l2tlab("report", study.folder),
    localrule: True
    conda:
        "../envs/l2tlab.yaml"
    message:
        f"report {study.folder}"
    shell:
        "{params.command} 2>&1 | tee {log}"


rule track:
    input:
        study.targets,  # and not the report, which can be written meanwhile
    output:
        touch(study.track_marker),
    log:
        f"{study.folder}/track.log",
    params:
        command=study.l2tlab("sync", study.folder),
    localrule: True
    conda:
        "../envs/l2tlab.yaml"
    message:
        f"track {study.folder}"
    shell:
        # A tracking server that is down must not fail a study.
        "({params.command} || true) 2>&1 | tee {log}"
