"""Recorders: what is measured during a run."""
