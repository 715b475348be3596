from rlsim_plugins.sources.log.source import Log

__all__ = ["Log"]
