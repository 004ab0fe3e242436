"""Training a sequence network, in batches drawn from sparse counts. Importing this module imports JAX."""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy import sparse

from ckd_core.models.learners.learner import Examples
from ckd_core.models.learners.sequence_layers import WIDTH, Network
from ckd_core.statistics.arrays import FloatArray, IntArray

# JAX compiles once for each shape, so codes are padded to a multiple of one number, and entries to a power of two.
_BATCH, _CODE_STEP = 128, 512
_LEAST_STEPS_BETWEEN_CHECKS, _MOST_CHECKS, _PATIENCE = 15, 60, 5
_ONE_KEPT_BACK_IN = 6
_OPTIMISER = optax.adamw(5e-3, weight_decay=0.1)


def train_sequences(
    kind: str, counts: sparse.csr_array, length: int, others: FloatArray, examples: Examples
) -> tuple[FloatArray, tuple[FloatArray, ...]]:
    """Each code's vector and the network's parameters, from when the loss on the patients kept back was lowest.

    Column `code * length + period` of `counts` is that code in that period.
    """
    random, events, weights = np.random.default_rng(examples.seed), examples.events, examples.weights
    kept_back, training = examples.keeping_back(_ONE_KEPT_BACK_IN, random)
    shares, codes = weights / weights[training].mean(), counts.shape[1] // length
    sizes = np.diff(counts.indptr)[weights > 0]
    usual_most = _BATCH * sizes.mean() + 4 * np.sqrt(_BATCH) * sizes.std()

    def batch(rows: IntArray) -> tuple[Any, ...]:
        entries, spare = counts[rows].tocoo(), (0, _BATCH - len(rows))
        room = (0, 2 ** int(np.ceil(np.log2(max(entries.nnz, usual_most, 1024)))) - entries.nnz)
        code, period = np.divmod(entries.col, length)
        places = (np.pad(each, room).astype(np.int32) for each in (entries.row * length + period, code))
        numbers = np.pad(entries.data, room), np.pad(others[rows], (spare, (0, 0)))
        labels = np.pad(events[rows], spare), np.pad(shares[rows], spare)
        return (*places, *(each.astype(np.float32) for each in (*numbers, *labels)))

    checks = [batch(kept_back[first : first + _BATCH]) for first in range(0, len(kept_back), _BATCH)]
    model, state = _start(kind, codes + -codes % _CODE_STEP, others.shape[1], examples.seed, np.log(examples.odds))
    best, lowest, waited, taken = model, np.inf, 0, 0
    for _ in range(_MOST_CHECKS):
        # About three checks for each pass through the patients.
        for _ in range(max(_LEAST_STEPS_BETWEEN_CHECKS, len(training) // (3 * _BATCH))):
            taken += 1
            model, state = _step(model, state, batch(random.choice(training, _BATCH)), taken, length)
        loss, waited = sum(float(_loss(model, each, None, length)) for each in checks), waited + 1
        if loss < lowest:
            best, lowest, waited = model, loss, 0
        if waited == _PATIENCE:
            break
    return np.asarray(best[0])[:codes], tuple(np.asarray(each) for each in jax.tree.leaves(best[1]))


@partial(jax.jit, static_argnums=(0, 1, 2))
def _start(kind: str, codes: int, others: int, seed: Any, log_odds: Any) -> Any:
    first, second = jax.random.split(jax.random.key(seed))
    network = eqx.tree_at(lambda each: each.output.bias, Network(kind, others, first), jnp.full(1, log_odds, "f4"))
    model = (0.02 * jax.random.normal(second, (codes, WIDTH)), network)
    return model, _OPTIMISER.init(model)


@partial(jax.jit, static_argnums=3)
def _loss(model: Any, batch: Any, key: Any, length: int) -> Any:
    (vectors, network), (slots, codes, counts, others, events, shares) = model, batch
    periods = jax.ops.segment_sum(vectors[codes] * counts[:, None], slots, _BATCH * length)
    keys = None if key is None else jax.random.split(key, _BATCH)
    scores = jax.vmap(network)(periods.reshape(_BATCH, length, WIDTH), others, keys)
    return (shares * optax.sigmoid_binary_cross_entropy(scores, events)).mean()


@partial(jax.jit, static_argnums=4)
def _step(model: Any, state: Any, batch: Any, taken: Any, length: int) -> Any:
    updates, state = _OPTIMISER.update(jax.grad(_loss)(model, batch, jax.random.key(taken), length), state, model)
    return optax.apply_updates(model, updates), state
