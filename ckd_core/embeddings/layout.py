"""Where each code lies on the two-dimensional map."""

import os
import warnings

import numpy as np
from platformdirs import user_cache_path

from ckd_core.statistics.arrays import FloatArray

NEIGHBOURS = 15


def lay_out(vectors: FloatArray, seed: int) -> FloatArray:
    """UMAP on cosine distance: an x and a y for each vector, the same for the same seed."""
    # Importing UMAP compiles for most of a minute unless an earlier run's work was kept.
    os.environ.setdefault("NUMBA_CACHE_DIR", str(user_cache_path("ckd-dashboard") / "numba"))
    from sklearn.neighbors import NearestNeighbors
    from umap import UMAP

    # Exact neighbours of this many codes are found sooner than UMAP's approximate search compiles.
    search = NearestNeighbors(n_neighbors=NEIGHBOURS, metric="cosine").fit(vectors)
    distances, neighbours = search.kneighbors(vectors)
    umap = UMAP(
        n_neighbors=NEIGHBOURS,
        metric="cosine",
        precomputed_knn=(neighbours, distances.astype(np.float32)),
        min_dist=0.25,  # Room to point at one code.
        init="pca",  # The spectral start flings unconnected groups far out, which shrinks the rest.
        compatibility_layout=True,  # Its default is due to change, and maps would change with it.
        random_state=seed,
        n_jobs=1,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="precomputed_knn")  # About placing new points; we never do.
        return np.asarray(umap.fit_transform(vectors), dtype=np.float64)
