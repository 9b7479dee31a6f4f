"""Training and scoring."""


rule pretrain:
    input:
        study.inputs("pretrain"),
    output:
        "results/_store/pretrain/{artifact}/done",
    log:
        "results/_store/logs/pretrain/{artifact}.last.log",
    params:
        command=study.command("pretrain"),
    threads: study.threads("pretrain")
    resources:
        **study.resources("pretrain"),
    conda:
        "../envs/l2tlab.yaml"
    message:
        "pretrain {wildcards.artifact}"
    shell:
        "{params.command} --threads {threads} --log {log}"


rule finetune:
    input:
        study.inputs("finetune"),
    output:
        "results/_store/finetune/{artifact}/done",
    log:
        "results/_store/logs/finetune/{artifact}.last.log",
    params:
        command=study.command("finetune"),
    threads: study.threads("finetune")
    resources:
        **study.resources("finetune"),
    priority: 1  # as for `evaluate`
    conda:
        "../envs/l2tlab.yaml"
    message:
        "finetune {wildcards.artifact}"
    shell:
        "{params.command} --threads {threads} --log {log}"


rule evaluate:
    input:
        study.inputs("evaluate"),
    output:
        "results/_store/evaluate/{artifact}/done",
    log:
        "results/_store/logs/evaluate/{artifact}.last.log",
    params:
        command=study.command("evaluate"),
    threads: study.threads("evaluate")
    resources:
        **study.resources("evaluate"),
    priority: 1  # before more training, so that a partly finished grid has scores
    conda:
        "../envs/l2tlab.yaml"
    message:
        "evaluate {wildcards.artifact}"
    shell:
        "{params.command} --threads {threads} --log {log}"
