"""The contract of every memory network."""

import pytest
import torch
from torch.func import functional_call

from memory_nav.core.errors import UserError
from memory_nav.core.task_spec import TaskSpec
from memory_nav.memory.networks.base import Observation, reset
from memory_nav.memory.networks.config import NetworkConfig
from memory_nav.memory.networks.registry import NETWORK_TYPES, build_network
from memory_nav.navigation.policy_file import Policy, load_policy, save_policy

IMAGE_SPEC = TaskSpec((8, 8, 3), 0, 3)
VECTOR_SPEC = TaskSpec((5,), 2, 4)
SIZES = {"width": 6, "window": 3, "ages": 2, "rows": 4, "read_heads": 2, "slot_width": 3, "map_side": 4, "map_cell": 1}


def sample_observation(spec, steps=7, batch=3):
    if spec.has_images:  # some repeat, as in a grid world
        view = torch.randint(256, (9, *spec.view), dtype=torch.uint8)[torch.randint(9, (steps, batch))]
    else:
        view = torch.randn(steps, batch, *spec.view).double()
    position = torch.randint(-1, 1, (steps, batch, 2)).double()
    return Observation(view, torch.randn(steps, batch, spec.facts).double(), position)


def slice_observation(observation, index):
    return Observation(*(tensor[index] for tensor in observation))


@pytest.fixture(params=NETWORK_TYPES)
def network_type(request):
    torch.manual_seed(0)
    return request.param


@pytest.fixture(params=[IMAGE_SPEC, VECTOR_SPEC], ids=["images", "vectors"])
def network(network_type, request):
    return build_network(request.param, NetworkConfig(network_type, **SIZES)).double().eval()


def test_stepwise_output_equals_sequence_output(network):
    observation = sample_observation(network.spec)
    state = network.initial_state(3)
    sequence_output, final_state = network(observation, state)
    for step in range(len(observation.view)):
        steps = slice(step, step + 1)
        output, state = network(slice_observation(observation, steps), state)
        traces = {name: trace[steps] for name, trace in sequence_output.traces.items()}
        torch.testing.assert_close(tuple(output), (sequence_output.scores[steps], sequence_output.value[steps], traces))
    torch.testing.assert_close(state, final_state)
    assert {name: value.shape[1:] for name, value in final_state.items()} == network.state_shapes()


def test_reset_of_one_batch_entry_leaves_the_others_unchanged(network):
    _, state = network(sample_observation(network.spec), network.initial_state(3))
    observation = sample_observation(network.spec)
    continued = network(observation, state)[0].scores
    initial = network(observation, network.initial_state(3))[0].scores
    partly_reset = network(observation, reset(state, torch.tensor([False, True, False])))[0].scores
    torch.testing.assert_close(partly_reset[:, ::2], continued[:, ::2])
    torch.testing.assert_close(partly_reset[:, 1], initial[:, 1])
    assert torch.allclose(continued[:, 1], initial[:, 1]) == (network.config.kind == "no_memory")


def test_forward_does_not_modify_its_input_state(network):
    _, state = network(sample_observation(network.spec), network.initial_state(3))
    original = {name: value.clone() for name, value in state.items()}
    network(sample_observation(network.spec), state)
    torch.testing.assert_close(state, original, rtol=0, atol=0)


def test_saved_and_loaded_policy_gives_identical_output(network, tmp_path):
    save_policy(Policy(network.float(), {"name": "any"}, "dqn"), tmp_path / "policy.safetensors")
    loaded = load_policy(tmp_path / "policy.safetensors")
    view, aux_features, position = sample_observation(network.spec)
    observation = Observation(view, aux_features.float(), position.float())
    assert (loaded.task, loaded.rule, loaded.network.config) == ({"name": "any"}, "dqn", network.config)
    actual, expected = (model(observation, model.initial_state(3)) for model in (loaded.network, network))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_gradients_match_finite_differences(network_type):
    network = build_network(VECTOR_SPEC, NetworkConfig(network_type, **SIZES)).double().eval()
    _, state = network(sample_observation(VECTOR_SPEC, batch=1), network.initial_state(1))  # so that no two usages tie
    state = {name: value.detach() for name, value in state.items()}
    observation = sample_observation(VECTOR_SPEC, 3, 1)
    names, weights = zip(*network.named_parameters(), strict=True)

    def compute_scores(view, *weights):
        weights = dict(zip(names, weights, strict=True))
        return functional_call(network, weights, (observation._replace(view=view), state))[0].scores

    assert torch.autograd.gradcheck(compute_scores, (observation.view.requires_grad_(), *weights), fast_mode=True)


def test_unknown_network_type_error_lists_the_known_types():
    with pytest.raises(UserError, match="frmqn"):
        build_network(VECTOR_SPEC, NetworkConfig("transformer"))
