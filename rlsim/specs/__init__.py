"""From a name and parameters to a checked instance."""
