"""From artifacts to tables, statistics, figures and the report."""
