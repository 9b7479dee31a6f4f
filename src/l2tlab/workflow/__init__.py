"""Where and how jobs run: Snakemake, Slurm, GPUs and retries."""
