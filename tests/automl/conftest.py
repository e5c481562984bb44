import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def payments():
    """Fraud is a large amount through one channel. Some cells are missing."""
    random, rows = np.random.default_rng(0), 900
    amount = random.lognormal(3, 1, rows).round(2)
    channel = random.choice(["shop", "web", "phone", "7"], rows)
    frame = pd.DataFrame(
        {
            "amount": np.where(random.random(rows) < 0.02, np.nan, amount),
            "channel": np.where(random.random(rows) < 0.02, None, channel),
            "abroad": random.random(rows) < 0.3,
            "age": random.integers(18, 90, rows),
            "note": [f"payment {row}" for row in range(rows)],
        }
    )
    return frame, np.where((amount > 30) & (channel == "7"), "fraud", "fine")
