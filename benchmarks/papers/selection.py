"""The paper's two ways to weigh parameters: information gain ratio, and a genetic search."""

import random
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

POPULATION, GENERATIONS, TOURNAMENT = 12, 8, 3
_MIN_VALUE_COUNT = 20  # nominal values seen less often are pooled, or they would name single calls


def gain_ratio(values: Sequence[float | str], outcomes: ArrayLike) -> float:
    """Information about the outcome, over the parameter's own entropy. Numbers go by quartile."""
    column = np.array(values)
    if column.dtype.kind == "f" and len(np.unique(column)) > 4:
        column = np.digitize(column, np.quantile(column, [0.25, 0.5, 0.75]), right=True)
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    codes = np.where(counts[codes] < _MIN_VALUE_COUNT, len(counts), codes)
    parameter_entropy = entropy(np.bincount(codes))
    return (
        float(mutual_info_score(outcomes, codes) / parameter_entropy) if parameter_entropy else 0.0
    )


def evolve(
    names: Sequence[str], fitness: Callable[[frozenset[str]], float], seed: int
) -> frozenset[str]:
    """The fittest subset found by tournament selection, uniform crossover and mutation."""
    rng, fitness = random.Random(seed), cache(fitness)

    def breed_child(population: list[frozenset[str]]) -> frozenset[str]:
        parents = [max(rng.sample(population, TOURNAMENT), key=fitness) for _ in range(2)]
        genes = (
            name
            for name in names
            if (name in rng.choice(parents)) != (rng.random() < 1 / len(names))
        )
        return frozenset(genes) or parents[0]

    population = [frozenset(rng.sample(names, len(names) // 2)) for _ in range(POPULATION)]
    for _ in range(GENERATIONS):
        best = max(population, key=fitness)
        population = [best, *(breed_child(population) for _ in range(POPULATION - 1))]
    return max(population, key=fitness)
