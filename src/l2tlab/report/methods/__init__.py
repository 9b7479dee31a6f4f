"""The methods section of a paper, written from the jobs that have really run."""
