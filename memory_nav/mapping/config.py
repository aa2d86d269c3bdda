"""The thresholds of the mapping stage. A field that ends in `_m_rad` is a distance and an angle."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MappingConfig:
    min_relocalization_keyframe_count: int = 9
    inspection_radius_m: float = 0.5  # of the disc ahead of the robot that counts as seen from close range
    keyframe_spacing_m_rad: tuple[float, float] = (0.5, 0.5)
    parked_keyframe_spacing_m_rad: tuple[float, float] = (0.05, 0.03)
    duplicate_tolerance_m_rad: tuple[float, float] = (0.3, 0.3)
    usage_decay_factor: float = 0.9999  # per added keyframe
    duplicate_usage_factor: float = 0.1  # for the keyframes that a new one duplicates
    min_link_strength: float = 0.5  # 0 to 1; the return path follows no weaker temporal link
    submap_spacing_m: float = 4.8
    max_anchor_offset_m: float = 3.0  # plus the sensor range and the read margins, it must fit in half a submap
    visible_depth_behind_boundary_m: float = 0.15
    min_visible_probability: float = 0.1  # for a cell to be written
    # A strip of floor at the bottom of the view resembles skirting, so a wall seems to enter the blind zone early.
    blind_zone_depth_factor: float = 1.3
    min_floor_probability: float = 0.8  # in one frame, for a cell to become free


@dataclass(frozen=True)
class KeyframeBeliefConfig:
    read_strength: float = 12.0
    link_weight: float = 0.5  # relative to odometry's prediction
    restart_probability: float = 0.1
    shifted_row_count: int = 32
    shift_std_m_rad: tuple[float, float] = (0.6, 0.3)
