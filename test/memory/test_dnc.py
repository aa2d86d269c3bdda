"""The DNC against its equations (Graves et al. 2016), written out here element by element."""

import math

import numpy as np
import pytest
import torch

from memory_nav.memory.dnc import addressing
from memory_nav.memory.dnc.access import DncMemory, ReadInterface, WriteInterface

ROW_COUNT = 6
WIDTH = 4
HEAD_COUNT = 2


def make_batch(values):
    return torch.tensor([values], dtype=torch.float64)


def sample_heads(rng):
    def sample(*shape):
        return torch.from_numpy(rng.random((1, *shape)))

    write = WriteInterface(
        sample(WIDTH) - 0.5,
        1 + 5 * sample(),
        sample(WIDTH),
        sample(WIDTH) - 0.5,
        sample(HEAD_COUNT),
        sample(),
        sample(),
    )
    return write, ReadInterface(
        sample(HEAD_COUNT, WIDTH) - 0.5, 1 + 5 * sample(HEAD_COUNT), (3 * sample(HEAD_COUNT, 3)).softmax(2)
    )


def sample_float32_heads(rng, key_width=WIDTH):
    write, read = (head._make(tensor.float() for tensor in head) for head in sample_heads(rng))
    return write._replace(key=write.key[:, :key_width]), read._replace(keys=read.keys[..., :key_width])


def test_content_weighting_matches_hand_computed_values():
    weights = addressing.compute_content_weighting(
        make_batch([[2, 0], [0, 5], [-1, 0]]), make_batch([[3, 0]]), make_batch([math.log(2)])
    )
    assert weights[0, 0].tolist() == pytest.approx([2 / 3.5, 1 / 3.5, 0.5 / 3.5])


def test_usage_matches_hand_computed_values():
    retention = addressing.compute_retention(make_batch([1, 0.5]), make_batch([[0.2, 0], [0.5, 0.5]]))
    assert retention[0].tolist() == pytest.approx([0.6, 0.75])
    usage = addressing.update_usage(make_batch([0.5, 0]), make_batch([0.5, 0.4]), retention)
    assert usage[0].tolist() == pytest.approx([0.45, 0.3])


def test_allocation_matches_hand_computed_values():
    weights = addressing.compute_allocation_weighting(make_batch([0.8, 0.2, 0.5]))
    assert weights[0].tolist() == pytest.approx([0.02, 0.8, 0.1])
    assert addressing.compute_allocation_weighting(make_batch([1, 1, 1])).sum() == 0


def compute_reference_step(state, write, read):
    rows = range(ROW_COUNT)
    memory, usage, precedence, last_write, last_reads = (tensor[0].numpy() for tensor in state[:5])
    links = state.links.matrix[0].numpy()
    key, strength, erase, vector, free, allocation_gate, write_gate = (tensor[0].numpy() for tensor in write)

    def match_content(table, key, strength):
        scores = np.exp(
            [strength * (row @ key) / max(np.linalg.norm(row) * np.linalg.norm(key), 1e-12) for row in table]
        )
        return scores / scores.sum()

    psi = [math.prod(1 - free[h] * last_reads[h, i] for h in range(HEAD_COUNT)) for i in rows]
    u = [(usage[i] + last_write[i] - usage[i] * last_write[i]) * psi[i] for i in rows]
    phi = sorted(rows, key=u.__getitem__)
    a = np.array([(1 - u[i]) * math.prod(u[j] for j in phi[: phi.index(i)]) for i in rows])
    w = write_gate * (allocation_gate * a + (1 - allocation_gate) * match_content(memory, key, strength))
    memory = memory * (1 - np.outer(w, erase)) + np.outer(w, vector)
    links = np.array(
        [[0 if i == j else (1 - w[i] - w[j]) * links[i, j] + w[i] * precedence[j] for j in rows] for i in rows]
    )
    reads = [
        pi[0] * links.T @ last + pi[1] * match_content(memory, k, b) + pi[2] * links @ last
        for k, b, pi, last in zip(*(tensor[0].numpy() for tensor in read), last_reads, strict=True)
    ]
    return memory, u, (1 - w.sum()) * precedence + w, w, reads, links, [memory.T @ weights for weights in reads]


def test_thirty_steps_match_the_reference_equations(rng):
    dnc = DncMemory(ROW_COUNT, WIDTH, HEAD_COUNT)
    state = dnc.initial_state(1, dtype=torch.float64)
    for _ in range(30):
        heads = sample_heads(rng)
        expected_tensors = compute_reference_step(state, *heads)
        vectors, state = dnc(state, *heads)
        for actual, expected in zip([*state[:5], state.links.matrix, vectors], expected_tensors, strict=True):
            np.testing.assert_allclose(actual[0].numpy(), expected, atol=1e-7)


@pytest.mark.parametrize("links_per_row", [None, 2])
def test_weightings_stay_in_the_unit_simplex(rng, links_per_row):
    dnc = DncMemory(ROW_COUNT, WIDTH, HEAD_COUNT, links_per_row=links_per_row)
    state = dnc.initial_state(1, dtype=torch.float64)
    for _ in range(200):
        _, state = dnc(state, *sample_heads(rng))
        assert 0 <= state.usage.min() <= state.usage.max() <= 1
        for weights in (state.write_weights, state.read_weights, state.precedence):
            assert weights.min() >= 0
            assert weights.sum(-1).max() <= 1 + 1e-9


def test_sparse_links_with_full_capacity_equal_dense_links(rng):
    dense = DncMemory(ROW_COUNT, WIDTH, HEAD_COUNT)
    sparse = DncMemory(ROW_COUNT, WIDTH, HEAD_COUNT, links_per_row=ROW_COUNT)
    dense_state, sparse_state = (dnc.initial_state(1, dtype=torch.float64) for dnc in (dense, sparse))
    for _ in range(30):
        heads = sample_heads(rng)
        expected, dense_state = dense(dense_state, *heads)
        actual, sparse_state = sparse(sparse_state, *heads)
        torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(("links_per_row", "key_width"), [(1, WIDTH), (3, 2), (ROW_COUNT, WIDTH)])
def test_compiled_step_equals_torch_step_and_does_not_modify_its_input(rng, links_per_row, key_width):
    dnc = DncMemory(ROW_COUNT, WIDTH, HEAD_COUNT, key_width, links_per_row)
    state = dnc.initial_state(1)
    identity = torch.eye(ROW_COUNT)[None]
    for _ in range(5):  # until no two rows tie
        _, state = dnc(state, *sample_float32_heads(rng, key_width))
    for _ in range(40):
        heads = sample_float32_heads(rng, key_width)
        with torch.no_grad():
            actual, compiled = dnc(state, *heads)
        expected, state = dnc(state, *heads)
        torch.testing.assert_close((actual, *compiled[:-1]), (expected, *state[:-1]))
        torch.testing.assert_close(compiled.links.forward(identity), state.links.forward(identity))


def test_step_equals_the_pypi_dnc_package(rng):
    reference = pytest.importorskip("dnc").Memory(1, ROW_COUNT, WIDTH, HEAD_COUNT)
    dnc = DncMemory(ROW_COUNT, WIDTH, HEAD_COUNT)
    state = dnc.initial_state(1)
    for _ in range(10):
        _, state = dnc(state, *sample_float32_heads(rng))
    hidden = {
        "memory": state.memory,
        "link_matrix": state.links.matrix[:, None],
        "precedence": state.precedence[:, None],
        "read_weights": state.read_weights,
        "write_weights": state.write_weights[:, None],
        "usage_vector": state.usage,
    }
    write, read = sample_float32_heads(rng)
    key, strength, erase, vector, _, allocation_gate, write_gate = (tensor[:, None] for tensor in write)
    reference.write(key, vector, erase, write.free_gates, read.strengths, strength, write_gate, allocation_gate, hidden)
    modes = read.modes[..., [0, 2, 1]]  # the reference's content mode is last
    expected, _ = reference.read(read.keys, read.strengths, modes, hidden)
    torch.testing.assert_close(dnc(state, write, read)[0], expected, rtol=0, atol=1e-4)


def test_content_addressing_ignores_values_when_key_width_is_set():
    dnc = DncMemory(2, 3, key_width=2)
    state = dnc.initial_state(1, dtype=torch.float64)._replace(memory=make_batch([[1, 0, 900], [0.7, 0.7, 1]]))
    vectors, _ = dnc.read(state, ReadInterface(make_batch([[1, 0]]), make_batch([200]), make_batch([[0, 1, 0]])))
    assert vectors[0, 0].tolist() == pytest.approx([1, 0, 900])


def test_step_gradients_match_finite_differences(rng):
    dnc = DncMemory(ROW_COUNT, WIDTH, HEAD_COUNT)
    state = dnc.initial_state(1, dtype=torch.float64)
    for _ in range(8):
        _, state = dnc(state, *sample_heads(rng))
    inputs = [tensor.requires_grad_() for head in sample_heads(rng) for tensor in head]
    assert torch.autograd.gradcheck(
        lambda *tensors: dnc(state, WriteInterface(*tensors[:7]), ReadInterface(*tensors[7:]))[0], inputs
    )
