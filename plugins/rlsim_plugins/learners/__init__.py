"""Textbook learners, written to be read, copied and subclassed."""
