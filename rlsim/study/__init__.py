"""A saved study: which of an experiment's plugins a folder holds, and whether they still agree."""
