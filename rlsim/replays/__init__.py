"""`rlsim.replay`: one run, recorded step by step and written as a page."""
