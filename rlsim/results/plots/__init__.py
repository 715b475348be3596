"""Figures of results. Importing this package's modules imports matplotlib."""
