import threading

import joblib
import pytest

from siruos.models.boosting import training


@pytest.fixture
def remembered_trainings(monkeypatch):
    """Each restore in the midst of a training runs it again, with the same rows."""
    train, results, lock = training.train, {}, threading.Lock()

    def train_once(*given):
        with lock:
            if (key := joblib.hash(given)) not in results:
                results[key] = train(*given)
            return results[key]

    monkeypatch.setattr(training, "train", train_once)
