# Every job gets GPUs of its own from those in CUDA_VISIBLE_DEVICES, and none falls back to the CPU.
resources:
  require_gpus: 1
