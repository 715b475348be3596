"""Results: frames, statistics, export, plots and the saved folder."""
