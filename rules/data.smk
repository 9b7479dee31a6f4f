"""From sources to token streams."""


rule download:
    input:
        study.inputs("download"),
    output:
        "results/_store/download/{artifact}/done",
    log:
        "results/_store/logs/download/{artifact}.last.log",
    params:
        command=study.command("download"),
    localrule: True  # compute nodes may have no internet
    priority: 3
    conda:
        "../envs/l2tlab.yaml"
    message:
        "download {wildcards.artifact}"
    shell:
        "{params.command} --threads {threads} --log {log}"


rule shard:
    input:
        study.inputs("shard"),
    output:
        "results/_store/shard/{artifact}/done",
    log:
        "results/_store/logs/shard/{artifact}.last.log",
    params:
        command=study.command("shard"),
    threads: study.threads("shard")
    resources:
        **study.resources("shard"),
    priority: 3
    conda:
        "../envs/l2tlab.yaml"
    message:
        "shard {wildcards.artifact}"
    shell:
        "{params.command} --threads {threads} --log {log}"


rule tokenizer:
    input:
        study.inputs("tokenizer"),
    output:
        "results/_store/tokenizer/{artifact}/done",
    log:
        "results/_store/logs/tokenizer/{artifact}.last.log",
    params:
        command=study.command("tokenizer"),
    threads: study.threads("tokenizer")
    resources:
        **study.resources("tokenizer"),
    priority: 3
    conda:
        "../envs/l2tlab.yaml"
    message:
        "tokenizer {wildcards.artifact}"
    shell:
        "{params.command} --threads {threads} --log {log}"


rule generate:
    input:
        study.inputs("generate"),
    output:
        "results/_store/generate/{artifact}/done",
    log:
        "results/_store/logs/generate/{artifact}.last.log",
    params:
        command=study.command("generate"),
    threads: study.threads("generate")
    resources:
        **study.resources("generate"),
    priority: 2  # so that a mix with too little text is refused before any training
    conda:
        "../envs/l2tlab.yaml"
    message:
        "generate {wildcards.artifact}"
    shell:
        "{params.command} --threads {threads} --log {log}"
