"""General benchmarks, run by lm-eval."""
