"""Step 5: the export, the summary, the report and the progress log."""
