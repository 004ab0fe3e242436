"""gensim alone, with the product's settings, on records that are already prepared."""

import json
import sys
import time

from gensim.models.word2vec import LineSentence, Word2Vec

began = time.perf_counter()
records = LineSentence(f"{sys.argv[1]}/corpus.txt")
Word2Vec(records, sg=1, vector_size=100, window=5, negative=5, min_count=1, workers=1, epochs=int(sys.argv[2]))
print(json.dumps({"seconds": time.perf_counter() - began}))
