"""Turns finished artifacts into results.csv, tables, figures and the report's page."""
