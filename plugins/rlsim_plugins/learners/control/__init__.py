"""Controllers: learners that choose their own actions."""
