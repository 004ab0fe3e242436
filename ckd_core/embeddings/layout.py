"""Places on a plane for vectors, with like vectors close together, by UMAP (McInnes and Healy 2018)."""

import os
import re
import warnings
from functools import cache
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from ckd_core.embeddings.method import NEIGHBOURS
from ckd_core.statistics.arrays import FloatArray

_NEVER_CALLED = re.compile(r"umap\.layouts\.\w*epoch\w*|umap\.label_prop\.\w+")
"""Parts of UMAP's other optimisers and starts, which would take half a minute to compile."""
# It is about placing new points, which we never do. The filter is set once, as `catch_warnings` is not safe among
# threads.
warnings.filterwarnings("ignore", message="precomputed_knn")


def lay_out(vectors: FloatArray, seed: int) -> FloatArray:
    """UMAP on cosine distance: an x and a y for each vector, the same for the same seed."""
    from sklearn.neighbors import NearestNeighbors

    # Exact neighbours of this many codes are found sooner than UMAP's approximate search compiles.
    search = NearestNeighbors(n_neighbors=NEIGHBOURS, metric="cosine").fit(vectors)
    distances, neighbours = search.kneighbors(vectors)
    umap = _library().UMAP(
        n_neighbors=NEIGHBOURS,
        metric="cosine",
        precomputed_knn=(neighbours, distances.astype(np.float32)),
        min_dist=0.25,  # Room to point at one code.
        init="pca",  # The spectral start flings unconnected groups far out, which shrinks the rest.
        compatibility_layout=True,  # Its default is due to change, and maps would change with it.
        random_state=seed,
        n_jobs=1,
    )
    return np.asarray(umap.fit_transform(vectors), dtype=np.float64)


def compile_layout() -> None:
    """Do ahead the compiling that a process's first `lay_out` would wait for."""
    lay_out(np.random.default_rng(0).normal(size=(4 * NEIGHBOURS, 8)), 0)


@cache
def _library() -> Any:
    """Import UMAP, with the parts that we never call left to compile when they are first called.

    numba compiles a function at import if it is given the function's types, and has no setting to put that off.
    """
    os.environ.setdefault("NUMBA_CACHE_DIR", str(user_cache_path("ckd-dashboard") / "numba"))
    import numba

    njit = numba.njit

    def sparing(*given: Any, **options: Any) -> Any:
        def decorate(function: Any) -> Any:
            unused = _NEVER_CALLED.fullmatch(f"{function.__module__}.{function.__name__}")
            return njit(*(() if unused else given), **options)(function)

        return njit(*given, **options) if given and hasattr(given[0], "__code__") else decorate

    numba.njit = sparing
    try:
        import umap
    finally:
        numba.njit = njit
    return umap
