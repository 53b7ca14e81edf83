"""Random chains of views and of arithmetic on indices, against NumPy."""

import random

import numpy as np
import pytest
from vigil.models.frontend.operators.views import expanded, joined, padded_to
from vigil.models.ir.evaluation import Evaluator
from vigil.models.ir.expressions import FLOAT, Literal, walk
from vigil.models.ir.graph import MAX_VIEW_PARTS, Graph
from vigil.models.ir.indices import Index, Variable, axes_of, flatten


def moved_at_random(pick, array, tensor):
    axis = pick.randrange(array.ndim)
    match pick.randrange(8):
        case 0 | 1:
            order = pick.sample(range(array.ndim), array.ndim)
            return array.transpose(order), tensor.transpose(*order)
        case 2 | 3 | 4:
            rest, shape = array.size, []
            for _ in range(pick.randint(0, 3)):
                shape.append(pick.choice([n for n in range(1, rest + 1) if rest % n == 0]))
                rest //= shape[-1]
            return array.reshape(*shape, rest), tensor.reshape(*shape, rest)
        case 5:
            length = array.shape[axis]
            kept = range(length)[pick.randrange(length) :: pick.choice([1, 2, -1, -3])]
            return np.take(array, kept, axis), tensor.slice(axis, kept)
        case 6:
            wider = np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, 2)], constant_values=-1)
            return wider, padded_to(tensor, wider.shape[-1], Literal(tensor.dtype, -1))
    twice = np.broadcast_to(array, (2, *array.shape)), expanded(tensor, (2, *array.shape))
    return np.concatenate([twice[0]] * 2, axis), joined([twice[1]] * 2, axis)


@pytest.mark.parametrize("seed", range(3))
def test_a_chain_of_views_has_the_items_that_numpy_gives(seed):
    pick = random.Random(seed)
    for _ in range(100):
        graph, shape = Graph(), pick.choices([1, 2, 3, 4, 6], k=pick.randint(1, 4))
        array = np.arange(np.prod(shape)).reshape(shape)
        tensor = graph.constant(array)
        for _ in range(6):
            array, view = moved_at_random(pick, array, tensor)
            tensor = graph.build(view.shape, lambda *at, view=view: view[at])
            assert np.array_equal(graph.value_of(tensor), array)


@pytest.mark.parametrize("seed", range(3))
def test_an_index_has_the_values_and_the_bounds_that_numpy_gives(seed):
    pick = random.Random(seed)
    for _ in range(300):
        variables = [Variable(name, pick.randint(1, 9)) for name in "ijk"]
        grid = np.indices([one.extent for one in variables])
        evaluator = Evaluator(None, dict(zip(variables, grid, strict=True)))
        pairs = [(Index.of(one), values) for one, values in zip(variables, grid, strict=True)]
        for _ in range(6):
            (a, x), (b, y), n = pick.choice(pairs), pick.choice(pairs), pick.choice([1, 2, 3, 4, 6])
            options = (
                (a * n + b, x * n + y),
                (a - b - n, x - y - n),
                (a // n, x // n),
                (a % n, x % n),
            )
            pairs.append(pick.choice(options))
            index, values = pairs[-1]
            assert np.all(evaluator.index(index) == values)
            assert index.low <= values.min() and values.max() <= index.high


def test_reshaping_there_and_back_leaves_no_arithmetic():
    x = Graph().input(0, (3, 5, 7, 2), FLOAT)
    assert x.reshape(15, 14).reshape(3, 35, 2).reshape(*x.shape).expression == x.expression
    assert flatten(x.reshape(-1).expression.at, x.shape) == Index.of(*axes_of([x.size]))


def test_a_view_does_not_grow_with_the_depth_of_a_model():
    graph = Graph()
    x = graph.input(0, (3,), FLOAT)
    for i in range(100):
        view = padded_to(x, x.size + 1, Literal(FLOAT, i))
        x = graph.build(view.shape, view.__getitem__)
    assert len(list(walk(x.expression))) <= MAX_VIEW_PARTS
