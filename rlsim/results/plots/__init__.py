"""Figures of results. All its modules but `options` import matplotlib, which is slow."""
