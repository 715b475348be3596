"""Controllers: learners that choose their own actions."""

from rlsim_plugins.learners.control.double_q import DoubleQ
from rlsim_plugins.learners.control.dyna_q import DynaQ
from rlsim_plugins.learners.control.expected_sarsa import ExpectedSarsa
from rlsim_plugins.learners.control.mc import MonteCarloControl
from rlsim_plugins.learners.control.q_learning import QLearning
from rlsim_plugins.learners.control.sarsa import Sarsa

__all__ = ["DoubleQ", "DynaQ", "ExpectedSarsa", "MonteCarloControl", "QLearning", "Sarsa"]
