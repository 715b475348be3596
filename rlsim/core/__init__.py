"""The vocabulary: states, transitions, problems and errors."""
