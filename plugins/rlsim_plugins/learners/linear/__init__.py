"""The built-in learners over linear features."""
