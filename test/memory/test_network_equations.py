"""Each network, with weights simple enough to derive its output from the paper's equations."""

from math import exp, log, tanh

import pytest
import torch
from torch import nn

from memory_nav.core.task_spec import TaskSpec
from memory_nav.memory.networks.base import Observation
from memory_nav.memory.networks.config import NetworkConfig
from memory_nav.memory.networks.neural_map import shift_map
from memory_nav.memory.networks.registry import build_network

EYE = torch.eye(2)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def run_lstm(*inputs):
    """The hidden states of an LSTM unit whose gates are all 0.5."""
    cell = 0
    hidden = []
    for value in inputs:
        cell = cell / 2 + tanh(value) / 2
        hidden.append(tanh(cell) / 2)
    return hidden


class IdentityEmbedding(nn.Module):
    def forward(self, view, aux_features):
        return view


def make_network(network_type, weights, **sizes):
    """A network of width 2 with the identity embedding. Every parameter that is not in `weights` is zero."""
    network = build_network(TaskSpec((2,), 0, 2), NetworkConfig(network_type, **({"width": 2} | sizes))).eval()
    network.embed = IdentityEmbedding()
    with torch.no_grad():
        for name, value in network.named_parameters():
            value.copy_(torch.as_tensor(weights.pop(name, 0.0)))
    assert not weights
    return network


def run_network(network, views, positions=None):
    views = torch.tensor(views, dtype=torch.float32)[:, None]
    positions = torch.tensor(positions, dtype=torch.float32)[:, None] if positions else torch.zeros_like(views)
    output, state = network(Observation(views, views[..., :0], positions), network.initial_state(1))
    return output.scores[:, 0].tolist(), {name: trace[:, 0] for name, trace in output.traces.items()}, state


def make_candidate_weights(matrix):
    """An LSTM's input weights, with `matrix` as those of its candidate values."""
    return torch.cat([0 * matrix, 0 * matrix, matrix, 0 * matrix])


def approx(expected):
    return pytest.approx(expected, abs=1e-5)


def test_no_memory_scores_depend_only_on_the_current_view():
    scores, _, _ = run_network(make_network("no_memory", {"to_scores.weight": [[1, 2], [3, 4]]}), [[9, 9], [1, -1]])
    assert scores[1] == approx([-1, -1])


def test_lstm_matches_its_equations():
    scores, _, _ = run_network(
        make_network("lstm", {"lstm.weight_ih": make_candidate_weights(EYE), "to_scores.weight": EYE}),
        [[1, 0], [2, -1]],
    )
    assert scores[1] == approx([run_lstm(1, 2)[1], run_lstm(0, -1)[1]])


def make_mqn_weights(**overrides):
    return (
        dict.fromkeys(("to_keys.weight", "to_values.weight", "from_context.weight", "to_scores.weight"), EYE)
        | overrides
    )


def test_mqn_reads_only_earlier_frames_in_its_window_and_rectifies_half_of_its_units():
    network = make_network("mqn", make_mqn_weights(**{"to_context.weight": EYE}), window=2)
    scores, traces, _ = run_network(network, [[-5, -5], [1, 0], [0, 1], [log(3), 0]])
    assert scores[0] == approx([-5, 0])
    assert traces["frames"][3, 0].tolist() == approx([1 / 4, 3 / 4])  # newest first
    assert scores[3] == approx([log(3) + 3 / 4, 1 / 4])


def test_rmqn_queries_with_its_lstm_state():
    scores, _, _ = run_network(
        make_network("rmqn", make_mqn_weights(**{"lstm.weight_ih": make_candidate_weights(EYE)})),
        [[1, 0], [0, 1], [2, 0]],
    )
    x = run_lstm(1, 0, 2)[2]
    y = run_lstm(0, 1, 0)[2]
    assert scores[2] == approx([x + sigmoid(x - y), y + sigmoid(y - x)])


def test_frmqn_feeds_back_its_previous_read():
    network = make_network(
        "frmqn", make_mqn_weights(**{"lstm.weight_ih": make_candidate_weights(torch.cat([EYE, EYE], 1))})
    )
    scores, _, _ = run_network(network, [[1, 0], [0, 1], [2, 0]])
    x = run_lstm(1, 0, 2 + 1)[2]
    y = run_lstm(0, 1, 0)[2]
    assert scores[2] == approx([x + sigmoid(x - y), y + sigmoid(y - x)])


@pytest.mark.parametrize("network_type", ["darqn_soft", "darqn_hard"])
def test_darqn_attention_and_scores_match_its_equations(network_type):
    weights = {"regions.layers.0.weight": [[1, 0], [0, 1], [0, 0], [0, 0]], "from_region.weight": 1.0}
    weights |= {"from_hidden.weight": [[3, 0]], "to_attention.weight": 2.0, "to_scores.weight": EYE}
    network = make_network(
        network_type, weights | {"lstm.weight_ih": make_candidate_weights(torch.tensor([[1.0], [0.0]]))}
    )
    views = [[1, 2], [3, 1]]
    contexts = []
    hidden = 0
    scores, traces, _ = run_network(network, views)
    for step, view in enumerate(views):
        regions = [*view, 0, 0]
        exponentials = [exp(2 * tanh(region + 3 * hidden)) for region in regions]
        is_soft = network_type == "darqn_soft"
        attention = [
            value / sum(exponentials) if is_soft else float(value == max(exponentials)) for value in exponentials
        ]
        contexts.append(sum(weight * region for weight, region in zip(attention, regions, strict=True)))
        hidden = run_lstm(*contexts)[-1]
        assert traces["regions"][step, 0].tolist() == approx(attention)
        assert scores[step] == approx([hidden, 0])


def test_hard_darqn_uses_soft_attention_for_half_of_its_training_samples():
    torch.manual_seed(0)
    network = make_network("darqn_hard", {}).train()
    views = torch.zeros(1, 2000, 2)
    traces = network(Observation(views, views[..., :0], views), network.initial_state(2000))[0].traces
    is_sampled = traces["regions"].flatten(2).amax(2) == 1
    assert is_sampled.float().mean().item() == pytest.approx(0.5, abs=0.05)
    torch.testing.assert_close(traces["glimpse_log_chance"], is_sampled * log(1 / 4))


def test_memnn_second_hop_queries_with_the_first_result():
    weights = {"to_keys.weight": EYE, "to_queries.0.weight": EYE, "to_queries.1.weight": [[-2, 0, 0, 0], [0, 0, 1, 0]]}
    network = make_network("memnn", weights | {"to_scores.weight": [[0, 0, 1, 0, 0, 0], [0, 0, 0, 0, 0, 1]]}, window=3)
    scores, traces, _ = run_network(network, [[0, 4], [3, 1], [1, 2], [1, 0]])
    assert traces["retrieval_scores"][3].tolist() == [[1, 3, 0], [-2 + 6, -6 + 3, 12]]
    assert scores[3] == [3, 4]


def test_memn2n_adds_each_read_to_its_query_and_shares_tables_between_hops():
    weights = {"tables.0.weight": EYE, "tables.1.weight": 2 * EYE, "tables.2.weight": -EYE, "to_scores.weight": EYE}
    network = make_network("memn2n", weights | {"age_codes.0": [[1, 0], [0, 0]]}, hops=2, window=2, ages=2)
    scores, traces, _ = run_network(network, [[2, 0], [0, 1], [log(3), 0]])
    # The older frame scores 2 log 3. The newer scores log 3, by its age alone.
    x = log(3) + 3 / 4 * 4
    y = 1 / 4 * 2
    older = sigmoid(4 * x - 2 * y)
    assert traces["frames"][2].flatten().tolist() == approx([1 / 4, 3 / 4, 1 - older, older])
    assert scores[2] == approx([x - 2 * older, y - (1 - older)])


def test_dnc_allocates_rows_in_order_and_adds_its_read_to_its_output():
    # Write key, vector, read key; two strengths; erase, free, allocate, write; read modes.
    bias = [0, 0, 1, 2, 0, 0, 0, 0, 30, 30, -30, 30, 30, 0, 30, 0]
    weights = {"to_interface.bias": bias, "to_scores.weight": torch.cat([EYE, EYE], 1)}
    network = make_network(
        "dnc", weights | {"lstm.weight_ih": make_candidate_weights(torch.cat([EYE, EYE], 1))}, rows=4, slot_width=2
    )
    scores, traces, _ = run_network(network, [[1, 0], [0, 0]])
    assert sum(network._sizes) == 2 * 1 + 3 * 2 + 5 * 1 + 3
    assert traces["write"].flatten().tolist() == approx([1, 0, 0, 0, 0, 1, 0, 0])
    # A zero key gives all four rows the same weight.
    assert scores[0] == approx([run_lstm(1)[0] + 1 / 4, 2 / 4])
    assert scores[1] == approx([run_lstm(1, 1 / 4)[1] + 2 / 4, run_lstm(0, 2 / 4)[1] + 4 / 4])


def make_neural_map(network_type, weights):
    """With cells of width 1. Its scores are the context read and the written cell; the global read is a constant."""
    weights |= {"to_query.weight": [[0, 1, 0]], "global_read.3.bias": 1.0, "to_scores.weight": EYE}
    return make_network(
        network_type, weights | {"to_features.0.weight": [[0, 1, 0], [0, 0, 1]]}, slot_width=1, map_side=2, map_cell=1
    )


def make_gru_weights():
    return {
        "write.from_inputs.weight": [[1, 0, 0, 0]],
        "write.from_old.weight": 1.0,
        "write.to_gates.bias": [0, log(3)],
    }


def test_neural_map_plain_write_matches_its_equations():
    first = torch.zeros(4, 5)
    first[0] = torch.tensor([1, 0, 1, 0, 1])  # the view, the global read and the old cell
    network = make_neural_map(
        "neural_map_plain", {"write.layers.0.weight": first, "write.layers.2.weight": [[1, 0, 0, 0]]}
    )
    scores, _, state = run_network(network, [[1, 0], [0, 2]], [[0, 1], [1, 0]])
    a = tanh(1 + tanh(1))
    b = tanh(tanh(1))
    assert state["map"].flatten().tolist() == approx([0, a, b, 0])
    assert scores[1] == approx([a * exp(2 * a) / (exp(2 * a) + 3), b])


def test_neural_map_gru_write_matches_its_equations():
    _, _, state = run_network(
        make_neural_map("neural_map_gru", make_gru_weights()), [[1, 0], [2, 0]], [[1, 1], [3, -1]]
    )
    first = 3 / 4 * tanh(1)
    assert state["map"].flatten().tolist() == approx([0, 0, 0, first / 4 + 3 / 4 * tanh(2 + first / 2)])


def test_egocentric_map_shifts_opposite_to_the_agent():
    _, _, state = run_network(make_neural_map("neural_map_ego", make_gru_weights()), [[1, 0], [2, 0]], [[0, 0], [1, 0]])
    assert state["map"].flatten().tolist() == approx([0, 3 / 4 * tanh(1), 0, 3 / 4 * tanh(2)])


def test_map_shift_and_its_inverse_drop_only_cells_that_left_the_map():
    torch.manual_seed(0)
    grid = torch.rand(50, 5, 5, 2) + 1
    offsets = torch.randint(-6, 7, (50, 2))
    restored = shift_map(shift_map(grid, offsets), -offsets)
    assert ((restored == grid) | (restored == 0)).all()
    assert torch.equal((restored[..., 0] > 0).sum((1, 2)), (5 - offsets.abs()).clamp(min=0).prod(1))
