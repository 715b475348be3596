"""Policy iteration on Blackjack, with exact and with learned Q"""

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

import rlsim

ROUNDS, EPISODES = 6, 1_000_000
GAME = rlsim.source("blackjack")
NAMES = {"exact": "exact Q", "mc": "Monte Carlo", "td0": "TD(0)"}
COLOURS = {"hit": "#0072B2", "stick": "#D55E00"}


def policies() -> dict[str, list[rlsim.Floats]]:
    """Each round's policy, for each way of evaluating."""
    iterates = {"exact": rlsim.policy_iteration(GAME, policy="stick-on-20")}
    for name in ("mc", "td0"):
        iterates[name] = rlsim.policy_iteration(GAME, name, rounds=ROUNDS, episodes=EPISODES)
    return {name: [each.policy for each in steps] for name, steps in iterates.items()}


def returns(rounds: dict[str, list[rlsim.Floats]]) -> pd.DataFrame:
    """The exact expected return of each of those policies."""
    columns = {
        name: pd.Series([rlsim.expected_return(GAME, policy=policy) for policy in own])
        for name, own in rounds.items()
    }
    return pd.DataFrame(columns).ffill().rename_axis("round")


def draw_policy(panel: Axes, policy: rlsim.Floats, usable_ace: bool) -> None:
    sticks = policy[:, GAME.model.actions.tolist().index("stick")]
    states = pd.DataFrame(GAME.model.states.parts).assign(sticks=sticks)
    own = states[states["usable_ace"] == usable_ace]
    table = own.pivot(index="player", columns="dealer", values="sticks")
    shades = LinearSegmentedColormap.from_list("actions", list(COLOURS.values()))
    panel.pcolormesh(table.columns, table.index, table, cmap=shades, vmin=0, vmax=1)
    ylabel = f"player, {'' if usable_ace else 'no '}usable ace"
    panel.set(xlabel="dealer", ylabel=ylabel, xticks=[1, 4, 7, 10], yticks=np.arange(12, 22))
    panel.label_outer()


def main() -> tuple[pd.DataFrame, Figure]:
    rounds = policies()
    table = returns(rounds)
    shown = [("exact", number) for number in range(len(rounds["exact"]))] + [("mc", ROUNDS - 1)]
    figure = plt.figure(figsize=(11.2, 6.3), layout="constrained")
    figure.suptitle(__doc__)
    left, right = figure.subfigures(1, 2, width_ratios=[2, 1], squeeze=False)[0]
    for column, (name, number) in zip(left.subplots(2, len(shown)).T, shown, strict=True):
        column[0].set_title(f"{NAMES[name]}\nround {number}", fontsize="medium")
        for panel, usable_ace in zip(column, (False, True), strict=True):
            draw_policy(panel, rounds[name][number], usable_ace)
    keys = [Patch(color=colour, label=action) for action, colour in COLOURS.items()]
    left.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)

    panel = right.subplots()
    curves = table.rename(columns=NAMES)
    curves.plot(ax=panel, style=["--", "o-", "x:"], color=["black", "#009E73", "#CC79A7"])
    panel.set(ylabel="expected return of the policy")
    return table.reset_index(), figure
