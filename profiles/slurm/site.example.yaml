# Copy to site.yaml in the folder where you run studies. Every key is optional.
# account: my-lab
# cpu_partition: cpu
# gpu_partition: gpu
# gpu_model: a100
# gpu_constraint: 80gb
# qos: normal
# sbatch_options: [--exclude=node07]
max_minutes: 1440    # the partition's time limit; a longer run carries on in further jobs
signal_seconds: 300  # how long before the limit a run is told to save and stop
cpus_per_gpu: 4
# max_mem_mb: 200000 # the most that one node offers
# max_jobs: 20       # the most that a study has queued or running
# request_memory: false  # if the cluster refuses --mem
# request_gpus: gres     # or none, if the cluster refuses --gpus
