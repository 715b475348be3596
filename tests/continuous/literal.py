"""The linear predictors as their equations are written, with whole vectors throughout."""

import math
from typing import NamedTuple

import numpy as np


class Seen(NamedTuple):
    x: np.ndarray
    r: float
    after: np.ndarray
    g: float
    rho: float
    pi: float
    cut: bool
    last: bool


def seen(world, steps, gamma=0.9, off_policy=False):
    rows = []
    for s in steps:
        pi, mu = (world.chances(role, s.state)[s.action] for role in ("policy", "behaviour"))
        x, after, g = world.encode(s.state), world.encode(s.after), 0.0 if s.terminated else gamma
        rho = pi / mu if off_policy else 1.0
        rows.append(Seen(x, s.reward, after, g, rho, pi, s.cut, s.cut or s.terminated))
    return rows


class DefaultSteps:
    """Those of the manual's page on step sizes. `longest` is None if L is found as the run goes."""

    def __init__(self, longest, is_gradient=False):
        self.is_found, self.longest, self.is_gradient = longest is None, longest or 1.0, is_gradient
        self.n, self.heaviest, self.count, self.leaks, self.lams = 0.0, 1.0, 0, 0.0, 0.0

    def __call__(self, x, discount, lam, weight):
        self.count, self.leaks, self.lams = (
            self.count + 1,
            self.leaks + 1 - discount,
            self.lams + lam,
        )
        self.heaviest = max(self.heaviest, weight)
        self.longest = max(self.longest, x @ x) if self.is_found else self.longest
        horizon, lam = self.count / max(self.leaks, 1), self.lams / self.count
        m = self.longest * horizon / (horizon * (1 - lam) + lam) * self.heaviest
        c = 1 + 2 * (horizon - 1) * (1 - lam)
        m, c = (8 * m, c**1.5) if self.is_gradient else (m, c)
        q = 1 + self.n / (c * m)
        self.n = self.n + weight * x**2
        return 1 / (m * np.minimum(q, 3 * q**0.75))


def learned(name, world, steps, first, alpha=None, **parameters):
    """The final weights."""
    if name == "lstd":
        return least_squares(steps, first, **parameters)
    sizes, longest = 1.0, None
    if alpha is None and not world.is_continuous:
        largest = np.abs(world.matrix).max(axis=0)
        sizes = np.where(largest > 0, largest, 1.0)
        longest = ((world.matrix / sizes) ** 2).sum(axis=1).max()
    default = DefaultSteps(longest, name in ("tdc", "gtd2"))

    def step_size(*given):
        return default(*given) / max(parameters.get("eta", 1), 1) if alpha is None else alpha

    steps = [s._replace(x=s.x / sizes, after=s.after / sizes) for s in steps]
    if name == "linear-mc":
        return monte_carlo(steps, first * sizes, step_size) / sizes
    return by_steps(name, steps, first * sizes, step_size, **parameters) / sizes


def by_steps(name, steps, w, step_size, lam=0.0, eta=1.0, beta=None, clip=math.inf):
    z, u, h, w_before = 0 * w, 0 * w, 0 * w, w
    g_ = rho_ = pi_ = f = 0.0
    for x, r, after, g, rho, pi, cut, last in steps:
        y, kept, old = g * after, 0.0 if cut else lam, w
        delta = r + w @ y - w @ x
        if name == "emphatic-td":
            f = 1 + (beta if beta is not None and g_ else g_) * rho_ * f
            emphasis = lam + (1 - lam) * f
            z = rho * (g_ * lam * z + emphasis * x)
            w = w + step_size(x, g, kept, rho * emphasis) * delta * z
        elif name == "tree-backup":
            z = g_ * lam * pi_ * z + x
            w = w + step_size(x, g, kept * pi, rho) * rho * delta * z
        elif name == "v-trace":
            z = g_ * lam * min(1, rho_) * z + x
            w = w + step_size(x, g, kept * min(1, rho), min(clip, rho)) * min(clip, rho) * delta * z
        elif name == "linear-true-online":
            alpha, d = step_size(x, g, kept, 1), (w - w_before) @ x
            z = g_ * lam * z + alpha * (1 - g_ * lam * z @ x) * x
            w = w + (delta + d) * z - alpha * d * x
        else:
            z, u = rho * (g_ * lam * z + x), g_ * lam * u + x
            correction, of_h = (1 - lam) * (z @ h) * y, delta * z - (h @ x) * x
            of_w, of_h = {
                "linear-td": (delta * z, 0),
                "tdc": (delta * z - correction, of_h),
                "tdrc": (delta * z - correction, of_h - (beta or 0) * h),
                "gtd2": ((h @ x) * x - correction, of_h),
                "htd": (delta * z + ((z - u) @ h) * (x - y), delta * z - (u @ h) * (x - y)),
            }[name]
            alpha = step_size(x, g, kept, rho)
            w, h = w + alpha * of_w, h + eta * alpha * of_h
        g_, rho_, pi_, w_before = 0.0 if last else g, rho, pi, old
    return w


def monte_carlo(steps, w, step_size):
    episode = []
    for step in steps:
        episode.append(step)
        if step.last:
            following, leaning, targets = w @ step.after, 1.0, []
            for s in reversed(episode):
                following, leaning = s.r + s.g * following, s.g * leaning
                targets.append((s.x, following, leaning))
            for x, following, leaning in reversed(targets):
                w = w + step_size(x, leaning, 0.0, 1.0) * (following - w @ x) * x
            episode = []
    return w


def least_squares(steps, first, lam=0.0):
    z, a, b, g_ = 0.0, 0.0, 0.0, 0.0
    for s in steps:
        z = s.rho * (g_ * lam * z + s.x)
        a, b, g_ = a + np.outer(z, s.x - s.g * s.after), b + s.r * z, 0.0 if s.last else s.g
    return first + np.linalg.pinv(a, rtol=1e-12) @ (b - a @ first)
