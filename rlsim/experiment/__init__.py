"""Experiments: their definition, their files, and how their runs are shared out."""
