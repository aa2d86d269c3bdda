"""LSTM helpers for the recurrent networks."""

from torch import Tensor, nn

from memory_nav.memory.networks.base import RecallResult, State, StateShapes


def make_lstm_cell(input_width: int, width: int) -> nn.LSTMCell:
    """An LSTM with a high initial forget gate bias, so that a gradient reaches the start of an episode."""
    cell = nn.LSTMCell(input_width, width)
    cell.bias_hh.data[width : 2 * width] = 3.0
    return cell


def step_lstm(lstm: nn.LSTMCell, state: State, inputs: Tensor) -> RecallResult:
    """One step on `inputs` (B, width). The returned state holds only the LSTM's tensors."""
    hidden, cell = lstm(inputs, (state["hidden"], state["cell"]))
    return hidden, {}, {"hidden": hidden, "cell": cell}


def get_lstm_shapes(lstm: nn.LSTMCell) -> StateShapes:
    return dict.fromkeys(("hidden", "cell"), (lstm.hidden_size,))
