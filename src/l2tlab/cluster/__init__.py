"""Where and how jobs run: GPUs, Slurm, retries, and what the Snakefile calls."""
