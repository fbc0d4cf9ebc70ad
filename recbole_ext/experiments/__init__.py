"""One run, comparisons, tuning and reports."""
