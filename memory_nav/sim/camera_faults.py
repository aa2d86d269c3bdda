"""Deviations of the simulated camera from the robot profile. The Navigator does not receive them."""

from dataclasses import dataclass, replace

from memory_nav.core.errors import UserError
from memory_nav.core.robot_profile import CameraMount


@dataclass(frozen=True)
class CameraFault:
    pitch_degrees: float = 0.0  # added to the nominal pitch
    height_error_fraction: float = 0.0
    frame_stride: int = 1
    latency_frames: int = 0

    def get_true_mount(self, nominal: CameraMount) -> CameraMount:
        height = nominal.height * (1 + self.height_error_fraction)
        try:
            return replace(nominal, height=height, pitch_degrees=nominal.pitch_degrees + self.pitch_degrees)
        except ValueError as error:
            raise UserError(f"with this --handicap, the camera's {error}") from error


NO_CAMERA_FAULT = CameraFault()
# The keys are the values of --handicap. A suite's episodes cycle through each list.
CAMERA_FAULTS = {
    "none": [NO_CAMERA_FAULT],
    "mount": [CameraFault(pitch, fraction) for pitch in (2.0, -2.0) for fraction in (0.1, -0.1)],
    "late": [CameraFault(frame_stride=2, latency_frames=2)],
}
