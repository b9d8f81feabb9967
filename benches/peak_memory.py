"""The working memory of a large prediction."""

import threading

import numpy as np
import psutil
from sklearn.datasets import make_classification

from fastvote import VotingClassifier


def memory_above_output(method, native, rows):
    """The most by which the resident set grew during the call, less the result."""
    X, y = make_classification(2000, 30, n_informative=15, n_classes=5, random_state=0)
    predict = getattr(VotingClassifier(native=native, random_state=0).fit(X, y), method)
    X = np.resize(X, (rows, X.shape[1]))
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        answer = predict(X)
    finally:
        done.set()
        watcher.join()
    return max(*sizes, process.memory_info().rss) - sizes[0] - answer.nbytes
