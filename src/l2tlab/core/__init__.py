"""What every other part builds on: jobs, the store, and the readers of users' files."""
