"""Connects plugins to the loop: their hooks, their tables, and learners inside learners."""
