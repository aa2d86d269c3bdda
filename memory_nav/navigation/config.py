"""The settings that users may change. The node declares each as a parameter."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memory_nav.core.assets import SHIPPED_CHECKPOINT, SHIPPED_PLACE_RECOGNITION
from memory_nav.core.config_loader import check_choices, check_ranges
from memory_nav.navigation.stage_configs import StageConfigs

CHOICES = {
    "encoder": ("auto", "large", "small"),
    "fusion": ("learned", "log_odds"),
    "driver": ("planner", "learned"),
}
RANGES: dict[str, tuple[float, float]] = {
    "goal_tolerance": (0.03, 1.0),
    "stale_after": (0.15, 2.0),
    "place_rows": (8, 16384),
}


@dataclass(frozen=True)
class NavigatorConfig:
    robot: str = "waffle_pi"
    checkpoint: str = ""
    device: str = "auto"
    fusion: str = "learned"
    goal_tolerance: float = 0.06
    stale_after: float = 0.35
    place_rows: int = 4096
    refine_mount: bool = True
    recogniser: str = ""
    close_loops: bool = True
    driver: str = "planner"
    lidar_check: bool = False
    encoder: str = "auto"
    backbone: str = ""
    stages: StageConfigs = StageConfigs()  # not a parameter

    def __post_init__(self) -> None:
        check_ranges(self, **RANGES)
        check_choices(self, **CHOICES)

    def get_parameters(self) -> dict[str, Any]:
        """The fields that are ROS parameters."""
        return {name: value for name, value in vars(self).items() if name != "stages"}

    @property
    def checkpoint_path(self) -> Path:
        return Path(self.checkpoint).expanduser() if self.checkpoint else SHIPPED_CHECKPOINT

    @property
    def place_recognition_path(self) -> Path:
        return Path(self.recogniser).expanduser() if self.recogniser else SHIPPED_PLACE_RECOGNITION


DESCRIPTIONS = {
    "robot": "A shipped profile's name, or the path of a profile.",
    "checkpoint": "The path of a checkpoint, or of a memory network that is to drive; empty for the shipped weights.",
    "encoder": "large, small, or auto for large where it keeps up.",
    "backbone": "A directory with the large encoder's backbone; empty for the model hub's copy.",
    "driver": "The controller: planner, or learned for the shipped network.",
    "device": "Where the encoder and the map run: auto, cpu or cuda.",
    "fusion": "How views are fused into the map: learned or log_odds.",
    "goal_tolerance": "Meters from the goal that count as arrived, 0.03 to 1.",
    "stale_after": "Seconds without an image or odometry before the robot stops, 0.15 to 2.",
    "lidar_check": "Whether to stop before obstacles in the laser scan, and when scans time out.",
    "refine_mount": "Whether to correct the profile's camera height and pitch from the images while driving.",
    "place_rows": "The keyframe capacity, at one each 0.5 m or 30 degrees, 8 to 16384.",
    "close_loops": "Whether to correct odometry drift and the map, from the images and by loop closure.",
    "recogniser": "The path of the place recognition weights; empty for the shipped ones.",
}
