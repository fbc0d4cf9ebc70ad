"""report.html, for a run and for a comparison."""
