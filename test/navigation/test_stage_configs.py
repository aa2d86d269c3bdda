from dataclasses import replace

import pytest
from scenes import make_episode, make_room

from memory_nav.control.config import ControlConfig, PathFollowerConfig
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import STOP, Pose
from memory_nav.navigation.stage_configs import StageConfigs


@pytest.mark.parametrize("component", StageConfigs().get_switches())
def test_navigator_drives_with_component_disabled(component):
    episode = make_episode(make_room(4, 2), stages=StageConfigs().disable_components([component]))
    episode.navigator.go_to(Pose(2))
    assert {episode.step() for _ in range(5)} != {STOP}
    assert episode.navigator.status.state.has_goal


def test_disabling_unknown_component_lists_valid_names():
    with pytest.raises(UserError, match=r"cannot disable 'inflation'.*inflation_layer"):
        StageConfigs().disable_components(["inflation"])


def test_navigator_uses_configured_planning_and_control_values():
    stages = StageConfigs().disable_components(["inflation_layer"])
    control = ControlConfig(path_follower=PathFollowerConfig(max_turn_rate_rad_s=0.2))
    episode = make_episode(make_room(4, 2), stages=replace(stages, control=control))
    episode.navigator.go_to(Pose(-0.5))
    assert max(abs(episode.step().angular) for _ in range(5)) == 0.2
    assert not episode.navigator._local_map.costmap._config.inflation_layer.enabled
