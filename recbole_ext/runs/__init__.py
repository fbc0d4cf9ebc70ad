"""One run: its folder, carrying it out, and its results."""
