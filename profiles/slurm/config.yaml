# Accounts, partitions and time limits go in site.yaml. See docs/how-to/cluster.md.
executor: slurm
jobs: 100
retries: 2                    # failures in a row; a job that saved progress is not one
latency-wait: 30
slurm-status-command: squeue  # polling with sacct never notices scancel
slurm-init-seconds-before-status-checks: 5
seconds-between-status-checks: 5
slurm-keep-successful-logs: true
