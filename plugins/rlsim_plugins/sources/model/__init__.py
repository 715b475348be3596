from rlsim_plugins.sources.model.source import UserModel

__all__ = ["UserModel"]
