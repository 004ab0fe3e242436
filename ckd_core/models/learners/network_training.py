"""Training a dense network, on a GPU where JAX has one. Importing this module imports JAX."""

import os
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from ckd_core.models.learners.learner import Examples
from ckd_core.statistics.arrays import FloatArray

# JAX reads this when it first computes. The runner trains several fits at once instead.
os.environ.setdefault("PJRT_NPROC", "1")

_HIDDEN_LAYERS, _UNITS = 2, 32
# JAX compiles once for each shape, so batches are of one size and inputs are padded to a multiple of one width.
_BATCH, _WIDTH_STEP = 128, 128
_STEPS_BETWEEN_CHECKS, _MOST_CHECKS, _PATIENCE = 25, 60, 8
_ONE_KEPT_BACK_IN = 6
_DECAY = 1e-3
_OPTIMISER = optax.adam(3e-3)


def train_network(inputs: FloatArray, examples: Examples, penalty: float) -> tuple[tuple[FloatArray, FloatArray], ...]:
    """Each layer's weights and biases, from when the loss on the patients kept back was lowest."""
    random, events, weights = np.random.default_rng(examples.seed), examples.events, examples.weights
    kept_back, training = examples.keeping_back(_ONE_KEPT_BACK_IN, random)
    padded = np.pad(inputs.astype(np.float32), ((0, 0), (0, -inputs.shape[1] % _WIDTH_STEP)))
    labels, shares = events.astype(np.float32), (weights / weights[weights > 0].mean()).astype(np.float32)
    strength = np.asarray(penalty * np.sqrt(events[training].var() / len(training)), dtype=np.float32)

    def loss_kept_back(network: eqx.nn.MLP) -> float:
        batches = np.resize(kept_back, (-(-len(kept_back) // _BATCH), _BATCH))
        losses = np.concatenate([_losses(network, padded[rows], labels[rows]) for rows in batches])
        return float(losses[: len(kept_back)] @ shares[kept_back])

    network, state = _start(padded.shape[1], jax.random.key(examples.seed), np.asarray(np.log(examples.odds), "f4"))
    best, lowest, waited = network, np.inf, 0
    for _ in range(_MOST_CHECKS):
        rows = random.choice(training, (_STEPS_BETWEEN_CHECKS, _BATCH))
        network, state = _steps(network, state, (padded[rows], labels[rows], shares[rows]), strength)
        loss, waited = loss_kept_back(network), waited + 1
        if loss < lowest:
            best, lowest, waited = network, loss, 0
        if waited == _PATIENCE:
            break
    (first, biases), *rest = [(np.array(each.weight, float).T, np.array(each.bias, float)) for each in best.layers]
    return ((first[: inputs.shape[1]], biases), *rest)


@eqx.filter_jit
def _start(width: int, key: jax.Array, log_odds: Any) -> tuple[eqx.nn.MLP, Any]:
    network = eqx.nn.MLP(width, 1, _UNITS, _HIDDEN_LAYERS, key=key)
    network = eqx.tree_at(lambda each: each.layers[-1].bias, network, log_odds[None])
    return network, _OPTIMISER.init(eqx.filter(network, eqx.is_array))


@eqx.filter_jit
def _losses(network: eqx.nn.MLP, inputs: Any, labels: Any) -> Any:
    return optax.sigmoid_binary_cross_entropy(jax.vmap(network)(inputs)[:, 0], labels)


@eqx.filter_jit
def _steps(network: eqx.nn.MLP, state: Any, batches: Any, strength: Any) -> tuple[eqx.nn.MLP, Any]:
    parameters, structure = eqx.partition(network, eqx.is_array)

    def objective(parameters: Any, inputs: Any, labels: Any, shares: Any) -> Any:
        first, *rest = (layer.weight for layer in parameters.layers)
        # A group lasso on each input's weights lets the network ignore the many features that say nothing.
        penalty = strength * jnp.sqrt((first**2).sum(axis=0) + 1e-8).sum() + _DECAY * sum((w**2).sum() for w in rest)
        return (shares * _losses(eqx.combine(parameters, structure), inputs, labels)).mean() + penalty

    def step(carried: Any, batch: Any) -> tuple[Any, None]:
        parameters, state = carried
        updates, state = _OPTIMISER.update(jax.grad(objective)(parameters, *batch), state)
        return (eqx.apply_updates(parameters, updates), state), None

    (parameters, state), _ = jax.lax.scan(step, (parameters, state), batches)
    return eqx.combine(parameters, structure), state
