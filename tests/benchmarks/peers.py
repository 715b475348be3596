"""What people would write without rlsim."""

import functools
import random

import numpy as np
from scipy import linalg, sparse


def n_step_errors(moves, n, alpha, truth, gamma=1.0):
    """The textbook's pseudocode on the 19-state walk. `moves` stands in for its coin tosses."""
    values, errors, tosses = np.zeros(21), [], iter(moves)
    for _ in range(10):
        states, rewards = [10], []
        while 0 < states[-1] < 20:
            states.append(states[-1] + (1 if next(tosses) else -1))
            rewards.append(1.0 if states[-1] == 20 else -1.0 if states[-1] == 0 else 0.0)
        length = len(rewards)
        for tau in range(length):
            target, discount = 0.0, 1.0
            for reward in rewards[tau : tau + n]:
                target += discount * reward
                discount *= gamma
            if tau + n < length:
                target += discount * values[states[tau + n]]
            values[states[tau]] += alpha * (target - values[states[tau]])
        errors.append(np.sqrt(np.mean((values[1:-1] - truth) ** 2)))
    return errors


def bare_td0(steps, n_states, alpha):
    values = np.zeros(n_states)
    for state, reward, discount, next_state in zip(*steps, strict=True):
        target = reward + discount * values[next_state]
        values[state] += alpha * (target - values[state])
    return values


def gymnasium_blackjack(episodes, seed, totals, counts):
    """Add to each state's sum and count of returns, sticking on 20."""
    import gymnasium

    env = gymnasium.make("Blackjack-v1", sab=False, natural=False).unwrapped
    env.reset(seed=seed)
    for _ in range(episodes):
        state, visited, over = env.reset()[0], [], False
        while not over:
            visited.append(state)
            state, reward, over, _, _ = env.step(int(state[0] < 20))
        for state in visited:
            totals[state] += reward
            counts[state] += 1


def jax_learners(n_states, alphas, lam=None):
    """Compiled forms of TD(0), or replacing TD(λ), over streams shaped [run, step].

    Each returns tables shaped [run, state, alpha]. The benchmark takes the fastest.
    """
    import jax
    import jax.numpy as jnp

    def learn(alpha, *stream):
        def step(carry, transition):
            (values, z), (state, reward, discount, next_state) = carry, transition
            change = alpha * (reward + discount * values[next_state] - values[state])
            if lam is None:
                return (values.at[state].add(change), z), None
            z = z.at[state].set(1.0)
            return (values + jnp.multiply.outer(z, change), z * discount * lam), None

        start = jnp.zeros((n_states, *jnp.shape(alpha))), jnp.zeros(n_states)
        return jax.lax.scan(step, start, stream)[0][0]

    def by_vmap(*stream):
        return jax.vmap(lambda alpha: learn(alpha, *stream), out_axes=1)(jnp.asarray(alphas))

    def side_by_side(*stream):
        return learn(jnp.asarray(alphas), *stream)

    return over_runs([by_vmap, side_by_side])


def over_runs(forms):
    """Each form of one run, with the runs shared among the cores: side by side, or in turn."""
    import jax

    def on_each_core(form):
        sharded, cores = jax.pmap(form), jax.device_count()
        return lambda *arrays: np.concatenate(
            np.asarray(sharded(*(a.reshape(cores, -1, *a.shape[1:]) for a in arrays)))
        )

    def in_turn(one_run):
        return lambda *arrays: jax.lax.map(lambda run: one_run(*run), arrays)

    return [on_each_core(over(one_run)) for one_run in forms for over in (jax.vmap, in_turn)]


def on_one_core(forms):
    """Each form of one run, over the runs: side by side, in turn, or some side by side in turn."""
    import jax

    def in_turn(one_run, batch):
        return lambda *arrays: jax.lax.map(lambda run: one_run(*run), arrays, batch_size=batch)

    return [
        jax.jit(over)
        for one_run in forms
        for over in (jax.vmap(one_run), *(in_turn(one_run, batch) for batch in (None, 10, 50)))
    ]


def jax_curves(alpha, every, averages):
    """Compiled forms of TD(0) on the walk, with the error at each checkpoint.

    Each returns tables shaped [run, state, alpha] and errors shaped [run, checkpoint, alpha]. If it
    `averages`, its step is 1 over the state's visits where that is above alpha.
    """
    import jax
    import jax.numpy as jnp

    truth = np.arange(-9, 10) / 10

    def learn(unroll, *stream):
        def step(carry, transition):
            (values, visits), (state, reward, discount, next_state) = carry, transition
            size = alpha
            if averages:
                visits = visits.at[state].add(1.0)
                size = jnp.maximum(alpha, 1 / visits[state])
            change = size * (reward + discount * values[next_state] - values[state])
            return (values.at[state].add(change), visits), None

        def to_checkpoint(carry, steps):
            carry = jax.lax.scan(step, carry, steps, unroll=unroll)[0]
            return carry, jnp.sqrt(((carry[0][1:-1].T - truth) ** 2).mean(-1))

        start = jnp.zeros((21, *np.shape(alpha))), jnp.zeros(21 * averages)
        stretches = [each.reshape(-1, min(every, len(each))) for each in stream]
        (values, _), errors = jax.lax.scan(to_checkpoint, start, stretches)
        return values, errors

    return on_one_core([functools.partial(learn, unroll) for unroll in (1, 4)])


def numpy_tdc(features, steps, alpha, lam, eta):
    w, h, z = np.zeros((3, features.shape[1]))
    for state, reward, discount, next_state, rho, before in zip(*steps, strict=True):
        x, y = features[state], discount * features[next_state]
        delta = reward + w @ y - w @ x
        z = rho * (before * lam * z + x)
        w = w + alpha * (delta * z - (1 - lam) * (z @ h) * y)
        h = h + eta * alpha * (delta * z - (h @ x) * x)
    return w


def jax_tdc(alphas, lams, etas, over=over_runs):
    """Compiled forms of TDC(λ). Each returns weights shaped [run, feature, setting]."""
    import jax
    import jax.numpy as jnp

    def learn(alpha, lam, eta, features, *stream, unroll=1):
        def step(carry, transition):
            (w, h, z), (state, reward, discount, next_state, rho, before) = carry, transition
            shape = (-1, *(1,) * jnp.ndim(alpha))
            x, y = features[state].reshape(shape), discount * features[next_state].reshape(shape)
            delta = reward + (w * (y - x)).sum(0)
            z = rho * (before * lam * z + x)
            w = w + alpha * (delta * z - (1 - lam) * (z * h).sum(0) * y)
            return (w, h + eta * alpha * (delta * z - (h * x).sum(0) * x), z), None

        zeros = jnp.zeros((features.shape[1], *jnp.shape(alpha)))
        return jax.lax.scan(step, (zeros,) * 3, stream, unroll=unroll)[0][0]

    def by_feature(features, *stream):
        """An array for each feature, so that every sum is written out and can be fused."""

        def step(carry, transition):
            (w, h, z), (state, reward, discount, next_state, rho, before) = carry, transition
            x, y = list(features[state]), list(discount * features[next_state])
            each = range(len(x))
            delta = reward + sum(w[i] * (y[i] - x[i]) for i in each)
            z = [rho * (before * lams * z[i] + x[i]) for i in each]
            zh, hx = (1 - lams) * sum(z[i] * h[i] for i in each), sum(h[i] * x[i] for i in each)
            w = [w[i] + alphas * (delta * z[i] - zh * y[i]) for i in each]
            return (w, [h[i] + etas * alphas * (delta * z[i] - hx * x[i]) for i in each], z), None

        zeros = [jnp.zeros(len(alphas))] * features.shape[1]
        return jnp.stack(jax.lax.scan(step, (zeros,) * 3, stream)[0][0])

    def by_vmap(*run):
        return jax.vmap(lambda *setting: learn(*setting, *run), out_axes=1)(alphas, lams, etas)

    side_by_side = [functools.partial(learn, alphas, lams, etas, unroll=n) for n in (1, 4)]
    return over([by_vmap, by_feature, *side_by_side])


def linear_system(model, gamma):
    """I − γP and r under the uniform policy. The peers are not charged for building these."""
    n, chance = len(model.states), model.probability / len(model.actions)
    moves = sparse.csr_array((chance * ~model.terminated, (model.state, model.next_state)), (n, n))
    return sparse.eye_array(n, format="csr") - gamma * moves, np.bincount(
        model.state, chance * model.reward, n
    )


def by_bicgstab(system, rewards):
    return sparse.linalg.bicgstab(system, rewards, rtol=1e-12)[0]


def by_sparse_lu(system, rewards):
    return sparse.linalg.spsolve(system, rewards)


def by_bands(system, rewards):
    above, below = np.append(0, system.diagonal(1)), np.append(system.diagonal(-1), 0)
    return linalg.solve_banded((1, 1), [above, system.diagonal(), below], rewards)


def pandas_means(read, path):
    """Every-visit Monte Carlo at γ=1."""
    log = read(path)
    returns = log[::-1].groupby("episode", sort=False)["reward"].cumsum()
    return returns.groupby(log["state"]).mean()


def cliff_tables():
    """Shaped [state, action]: the next state and the reward. The start is 36 and the goal 47."""
    row, column = np.divmod(np.arange(48)[:, None], 12)
    entered = 12 * np.clip(row + np.array([-1, 1, 0, 0]), 0, 3)
    entered += np.clip(column + np.array([0, 0, 1, -1]), 0, 11)
    falls = (entered > 36) & (entered < 47)
    return np.where(falls, 36, entered), np.where(falls, -100.0, -1.0)


def bare_q_learning(steps, seed, alpha=0.5, epsilon=0.1):
    """Q-learning on the cliff, with lists, which are faster here than arrays. The mean reward."""
    entered, rewards = (table.tolist() for table in cliff_tables())
    q, rng, state, total = np.zeros((48, 4)).tolist(), random.Random(int(seed)), 36, 0.0
    for _ in range(steps):
        if rng.random() < epsilon:
            action = int(rng.random() * 4)
        else:
            top = max(q[state])
            best = [a for a in range(4) if q[state][a] == top]
            action = best[int(rng.random() * len(best))] if best[1:] else best[0]
        after, reward = entered[state][action], rewards[state][action]
        q[state][action] += alpha * (reward + max(q[after]) - q[state][action])
        state, total = 36 if after == 47 else after, total + reward
    return total / steps


def jax_q_learners(steps, every, over=over_runs, alpha=0.5, epsilon=0.1):
    """Compiled forms of the same, from a seed for each run.

    Each returns the mean reward since the last checkpoint, shaped [run, checkpoint].
    """
    import jax
    import jax.numpy as jnp

    entered, rewards = cliff_tables()

    def step(carry, draws):
        q, state, total = carry
        allowed = (q[state] == q[state].max()) | (draws[0] < epsilon)
        action = (allowed.cumsum() <= jnp.floor(draws[1] * allowed.sum())).sum()
        after, reward = (jnp.asarray(table)[state, action] for table in (entered, rewards))
        q = q.at[state, action].add(alpha * (reward + q[after].max() - q[state, action]))
        return (q, jnp.where(after == 47, 36, after), total + reward), None

    def to_checkpoint(carry, draws):
        q, state, total = jax.lax.scan(step, (*carry, 0.0), draws)[0]
        return (q, state), total / every

    def form(generator, chunk):
        """It draws its numbers for `chunk` checkpoints at a time."""

        def in_chunk(carry, key):
            draws = jax.random.uniform(key, (chunk, every, 2), "float32")
            return jax.lax.scan(to_checkpoint, carry, draws)

        def one_run(seed):
            keys = jax.random.split(jax.random.key(seed, impl=generator), steps // every // chunk)
            return jax.lax.scan(in_chunk, (jnp.zeros((48, 4)), 36), keys)[1].ravel()

        return one_run

    chunks = 1, min(steps, 10**6) // every
    return over([form(each, chunk) for each in ("threefry2x32", "rbg") for chunk in chunks])


def jax_centred(alpha):
    """Forms of TD(0) on centred rewards, for one run of the walk. Each returns [state, alpha]."""
    import jax
    import jax.numpy as jnp

    def learn(unroll, *stream):
        def step(carry, transition):
            (values, mean), (state, reward, discount, next_state) = carry, transition
            mean += 0.01 * (reward - mean)
            delta = reward - mean + discount * values[next_state] - values[state]
            return (values.at[state].add(alpha * delta), mean), None

        start = jnp.zeros((21, *np.shape(alpha))), 0.0
        return jax.lax.scan(step, start, [each[0] for each in stream], unroll=unroll)[0][0]

    return [jax.jit(functools.partial(learn, unroll)) for unroll in (1, 4, 16)]


def jax_questions(rewards, gammas, rhos, truths, alpha, every, lam=None):
    """Compiled forms of TD(0), or replacing TD(λ), on the walk, for many questions at once.

    The first three are None, where the stream's own number stands, or have a column for each
    question: by the state left, as a single row, and by state and action. Each form returns tables
    shaped [run, state, question] and errors shaped [run, checkpoint, question].
    """
    import jax
    import jax.numpy as jnp

    def learn(unroll, tables, *stream):
        *by_question, truth = tables

        def step(carry, transition):
            (values, z), (state, action, reward, discount, next_state) = carry, transition
            paid, gamma, ratios = by_question
            reward = reward if paid is None else paid[state]
            discount = discount if gamma is None else (discount > 0) * gamma[0]
            rho = 1.0 if ratios is None else ratios[state, action]
            change = alpha * rho * (reward + discount * values[next_state] - values[state])
            if lam is None:
                return (values.at[state].add(change), z), None
            z = z.at[state].set(1.0)
            return (values + z * change, z * (discount * lam * jnp.minimum(1.0, rho))), None

        def to_checkpoint(carry, steps):
            carry = jax.lax.scan(step, carry, steps, unroll=unroll)[0]
            return carry, jnp.sqrt(((carry[0][1:-1] - truth) ** 2).mean(0))

        values = jnp.zeros((21, *truth.shape[1:]))
        shares_traces = gammas is None and rhos is None
        z = jnp.zeros((21, 1)[: values.ndim] if shares_traces else values.shape)
        stretches = [each.reshape(-1, min(every, len(each))) for each in stream]
        (values, _), errors = jax.lax.scan(to_checkpoint, (values, z), stretches)
        return values, errors

    tables = jax.device_put((rewards, gammas, rhos, truths))

    def by_vmap(*stream):
        return jax.vmap(lambda own: learn(1, own, *stream), in_axes=-1, out_axes=1)(tables)

    return on_one_core([by_vmap, *(functools.partial(learn, n, tables) for n in (1, 4))])
