"""Skip-gram with negative sampling over each record's ordered codes."""

import math

import numpy as np

from ckd_core.embeddings.corpus import Corpus
from ckd_core.progress import Progress
from ckd_core.statistics.arrays import FloatArray

DIMENSIONS = 100
WINDOW = 5
NEGATIVE_SAMPLES = 5
_FIRST_RATE, _LAST_RATE = 0.025, 0.0001
_TOKEN_BUDGET = 20_000_000
_MAX_EPOCHS = 50


def epochs_for(tokens: int) -> int:
    """Many passes over a small corpus and one over a huge one, for about the same amount of learning."""
    return min(_MAX_EPOCHS, math.ceil(_TOKEN_BUDGET / tokens))


def learn_vectors(corpus: Corpus, seed: int, progress: Progress) -> FloatArray:
    """One vector for each row of the vocabulary, with the mean vector removed.

    Negative sampling pushes all vectors one way, which would make any two rare codes look alike.
    """
    from gensim.models import Word2Vec

    # With a second worker, the order of updates and so the vectors would differ from run to run.
    model = Word2Vec(
        sg=1,
        vector_size=DIMENSIONS,
        window=WINDOW,
        negative=NEGATIVE_SAMPLES,
        min_count=1,
        workers=1,
        seed=seed,
    )
    counts = {str(row): int(records) for row, records in enumerate(corpus.vocabulary.records)}
    model.build_vocab_from_freq(counts)

    epochs = epochs_for(corpus.tokens)
    done = 0.0
    for epoch in range(epochs):
        for batch in corpus.batches():
            progress(done, f"Learning which diagnoses go together: pass {epoch + 1} of {epochs}")
            start, done = done, min(1.0, done + sum(map(len, batch)) / (epochs * corpus.tokens))
            first, last = np.interp([start, done], [0, 1], [_FIRST_RATE, _LAST_RATE])
            model.train(batch, total_examples=len(batch), epochs=1, start_alpha=first, end_alpha=last)

    vectors = np.asarray(model.wv[list(counts)], dtype=np.float64)
    return np.asarray(vectors - vectors.mean(axis=0))
