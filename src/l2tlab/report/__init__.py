"""From artifacts to results.csv, tables, figures and the page that any evaluation gets."""
