"""Tables as people save them, for the sources `log` and `model` and the features `table`."""
