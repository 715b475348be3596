"""Results: frames, statistics, tables and plots."""
