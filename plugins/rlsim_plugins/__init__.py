"""The built-in plugins. They use only rlsim's public names, and load by entry point."""
