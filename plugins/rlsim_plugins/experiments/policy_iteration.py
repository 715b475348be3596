"""Policy iteration on Blackjack, with exact and with learned Q"""

import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

import rlsim

ROUNDS, EPISODES = 6, 1_000_000


def returns() -> pd.DataFrame:
    """The exact expected return of each round's policy, for each way of evaluating."""
    game = rlsim.source("blackjack")
    iterates = {"exact": rlsim.policy_iteration(game, policy="stick-on-20")}
    for name in ("mc", "td0"):
        iterates[name] = rlsim.policy_iteration(game, name, rounds=ROUNDS, episodes=EPISODES)
    columns = {
        name: pd.Series([rlsim.expected_return(game, policy=each.policy) for each in steps])
        for name, steps in iterates.items()
    }
    return pd.DataFrame(columns).ffill().rename_axis("round")


def main() -> tuple[pd.DataFrame, Figure]:
    table = returns()
    figure, panel = plt.subplots(layout="constrained")
    table.plot(ax=panel, style=["--", "o-", "s:"], color=["black", "#0072B2", "#D55E00"])
    panel.set(title=__doc__, ylabel="expected return of the policy")
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(alpha=0.25)
    return table.reset_index(), figure
