"""The Zenodo tables of the ImbaML paper, and the splits that every table benchmark uses."""

import os
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.model_selection import StratifiedKFold

METRICS = {"f1": f1_score, "balanced_accuracy": balanced_accuracy_score}

# Name: its number in Zenodo's file names, then the paper's F1 and balanced accuracy for ImbaML.
# The paper also has isolet and scene.
TABLES = {
    "ecoli": (1, 0.706, 0.888),
    "optical_digits": (2, 0.92, 0.984),
    "satimage": (3, 0.598, 0.878),
    "pen_digits": (4, 0.998, 0.997),
    "abalone": (5, 0.401, 0.79),
    "sick_euthyroid": (6, 0.816, 0.955),
    "spectrometer": (7, 0.842, 0.909),
    "car_eval_34": (8, 0.931, 0.955),
    "us_crime": (10, 0.522, 0.887),
    "yeast_ml8": (11, 0.187, 0.584),
    "libras_move": (13, 0.75, 0.803),
    "thyroid_sick": (14, 0.852, 0.979),
    "coil_2000": (15, 0.207, 0.686),
    "arrhythmia": (16, 1.0, 0.994),
    "solar_flare_m0": (17, 0.258, 0.681),
    "oil": (18, 0.556, 0.782),
    "car_eval_4": (19, 0.897, 0.988),
    "wine_quality": (20, 0.324, 0.825),
    "letter_img": (21, 0.929, 0.975),
    "yeast_me2": (22, 0.36, 0.851),
    "webpage": (23, 0.619, 0.902),
    "ozone_level": (24, 0.276, 0.671),
    "mammography": (25, 0.672, 0.933),
    "protein_homo": (26, 0.831, 0.956),
    "abalone_19": (27, 0.071, 0.849),
}


def load(name):
    """A table's values, and its labels with 1 for the rare class."""
    with np.load(Path(os.environ["SIRUOS_DATA"], "zenodo", f"x{TABLES[name][0]}data.npz")) as file:
        return file["data"].astype(np.float64), (file["label"] == 1).astype(int)


def fifths(labels):
    """Five stratified parts. Split n tests on part n; parts 3 and 4 are left for development."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return [test for _, test in folds.split(labels, labels)]


def split(name, number):
    """Training values and labels, then test values and labels."""
    values, labels = load(name)
    test = fifths(labels)[number]
    return np.delete(values, test, axis=0), np.delete(labels, test), values[test], labels[test]
