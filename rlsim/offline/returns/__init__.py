"""A policy's expected return, from a log. Start at `estimators.py`."""
