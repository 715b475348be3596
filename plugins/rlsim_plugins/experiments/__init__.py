"""Bundled experiments: `rlsim run NAME` runs the file NAME here."""
