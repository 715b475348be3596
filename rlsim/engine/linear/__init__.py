"""What linear learners add to the engine: their features, and their weights."""
