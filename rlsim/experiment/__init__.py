"""An experiment: its definition and its file, checked into one plan for each source."""
