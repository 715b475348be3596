"""Plays the plugins that are marked `@rlsim.compiled`. Start at `rules.py`."""
