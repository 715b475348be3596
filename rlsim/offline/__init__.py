"""Recorded episodes: replaying them, resampling them, and holding some out."""
