"""Times real steps of CartPole-v1 in processor time, beside a plain loop over the environment.

The loop takes the very steps that rlsim took, with the same resets. rlsim's time includes
its set-up, its probes and its frames, but not the first compilation.

Run it by hand, with any of the rows' names: python tests/benchmarks/gymnasium_steps.py [sarsa ...]
"""

import sys
import time
from unittest import mock

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

import rlsim

ID, STEPS, ROUNDS = "CartPole-v1", 200_000, 5
TILES = rlsim.features(
    "tiles", tilings=8, count=4, low=[-2.4, -3, -0.21, -3.5], high=[2.4, 3, 0.21, 3.5]
)


def lean(observation):
    return 1 if observation[2] > 0 else 0


def mostly_lean(observation):
    return (0.1, 0.9) if observation[2] > 0 else (0.9, 0.1)


def bins(observation):
    _, _, angle, turning = observation.tolist()
    return round(angle * 15), round(turning * 2)


TD = rlsim.learner("linear-td", features=TILES, alpha=0.01)
ROWS = {
    "sarsa": (None, rlsim.learner("linear-sarsa", features=TILES, alpha=0.02), {}),
    "td": (None, TD, {"policy": lean}),
    "td-chances": (None, TD, {"policy": mostly_lean}),
    "td-uniform": (None, TD, {}),
    "td-off-policy": (None, TD, {"policy": lean, "behaviour": mostly_lean}),
    "observe-q-learning": (bins, "q-learning", {}),
    "observe-td0": (bins, "td0", {"policy": lean}),
}
"""The source's `observe`, the learner, and the policies."""


def plain_loop(seed, actions):
    env = gymnasium.make(ID)
    env.reset(seed=seed)
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()


def recorded(play):
    """The run's seed and actions. It is the last to seed an environment."""
    seeds, actions, reset, step = [], [], CartPoleEnv.reset, CartPoleEnv.step

    def noting_reset(env, *, seed=None, options=None):
        if seed is not None:
            seeds.append(seed)
            actions.clear()
        return reset(env, seed=seed, options=options)

    def noting_step(env, action):
        actions.append(action)
        return step(env, action)

    noting_step.__module__ = step.__module__  # so that rlsim treats the environment as ever
    with mock.patch.multiple(CartPoleEnv, reset=noting_reset, step=noting_step):
        play()
    assert len(actions) >= STEPS
    return seeds[-1], actions[:STEPS]


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def compare(name, observe, learner, policies):
    source = rlsim.source("gym", id=ID, observe=observe)

    def play():
        return rlsim.run(source, learner, steps=STEPS, workers=1, **policies)

    taken = recorded(play)
    rounds = [(seconds(play), seconds(lambda: plain_loop(*taken))) for _ in range(ROUNDS)]
    own, plain = (min(each) / STEPS * 1e6 for each in zip(*rounds, strict=True))
    print(f"{name:20}{own:6.1f} µs a step, against {plain:4.1f}: {own / plain:.2f}×", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ROWS:
        compare(name, *ROWS[name])
