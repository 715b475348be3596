"""The tables of finished runs, and the folder in which they are saved."""
