"""Sources: where experience comes from."""
