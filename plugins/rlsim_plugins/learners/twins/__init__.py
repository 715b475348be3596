"""Compiled stand-ins for the textbook learners. Tests hold each pair equal."""
