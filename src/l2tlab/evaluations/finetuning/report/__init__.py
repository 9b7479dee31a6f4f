"""What fine-tuning adds to the report."""
