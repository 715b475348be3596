"""Where runs are played: in threads, in processes or on a cluster. No choice changes a result."""
