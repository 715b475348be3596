"""Features, from whatever a user gives to a checked matrix over the states."""
