from rlsim_plugins.sources.gym.source import Gym

__all__ = ["Gym"]
