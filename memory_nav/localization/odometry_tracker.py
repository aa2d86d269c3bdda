"""Calibrates wheel odometry against image motion while the robot drives, and corrects each step with the result.

A Kalman filter is updated with the corners that two views share. Each corner's depth is only loosely known, so the
information comes from the direction in which the corner moves. The camera's own errors are estimated too: one degree
of yaw in its mount would otherwise look like more heading bias than the wheels have.

That still leaves a slow drift, so the direction that most walls share is a landmark of the same filter.
"""

import math

import numpy as np

from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import CameraMount
from memory_nav.localization.config import LocalizationConfig
from memory_nav.localization.wall_directions import (
    WallDirections,
    WallHistogram,
    measure_wall_directions,
    wrap_right_angle,
)
from memory_nav.perception.pipeline import FloorObservation
from memory_nav.perception.view_matching import CornerMatches, ViewGeometry, match_corners
from memory_nav.perception.visual_odometry import VisualFrame

# Indices into the state: the calibration; what lasts until a reset; and what belongs to one view.
# A stamp error is in radians of heading. From _LATERAL on, the order is that of ViewGeometry.
_TURN_SCALE, _BIAS, _LATENCY, _LEVER_ARM, _MOUNT_YAW, _MOUNT_PITCH, _FOCAL_ERROR, _DISTORTION = range(8)
_HEADING, _BOUNDARY_PITCH, _WALLS = range(8, 11)
_REFERENCE_STAMP, _STAMP, _SLIP, _LATERAL, _PITCH, _ROLL, _DEPTH_SCALE, _DEPTH_OFFSET = range(11, 19)
_STATE_SIZE = 19
_EPSILON = 1e-5


class OdometryTracker:
    """It owns the filtered frame: odometry without its drift, and without the motion that did not happen."""

    def __init__(self, mount: CameraMount, configs: LocalizationConfig) -> None:
        config = configs.odometry_tracker
        self._wall_config = configs.wall_directions
        self._rejection = Pose()  # removes the rejected motion from an odometry pose
        self._correction = Pose()  # and this removes the drift from the result
        self._nominal_geometry = ViewGeometry(lever_arm=mount.forward, mount_pitch=math.radians(mount.pitch_degrees))
        self._config = config
        self._prior_std = np.array(
            [
                config.turn_scale_std,
                config.bias_std_rad_per_m,
                config.latency_std_s,
                config.lever_arm_std_m,
                *[config.mount_std_rad] * 2,
                config.focal_std_fraction,
                config.distortion_std,
            ]
        )
        self._state = np.zeros(_STATE_SIZE)
        self._covariance = np.diag(np.pad(self._prior_std, (0, _STATE_SIZE - _HEADING)) ** 2)
        self.reset()

    @property
    def filtered_to_odom(self) -> Pose:
        """The odom frame's pose in the filtered frame."""
        return self._correction.compose(self._rejection)

    @property
    def calibration(self) -> tuple[float, float]:
        """What is added to odometry's heading: radians for each radian turned, and for each meter driven."""
        return float(self._state[_TURN_SCALE]), float(self._state[_BIAS])

    def reset(self) -> None:
        """Call it when earlier frames can no longer be compared with later ones. The calibration is kept."""
        self._previous: VisualFrame | None = None
        self._reference: tuple[VisualFrame, float] | None = None  # with its turn rate
        self._heading = 0.0  # corrected, since the reset
        self._histogram = WallHistogram(self._wall_config)
        self._state[_HEADING:] = self._covariance[_HEADING:] = self._covariance[:, _HEADING:] = 0
        self._covariance[_BOUNDARY_PITCH, _BOUNDARY_PITCH] = self._wall_config.pitch_std_rad**2

    def reject_motion(self, start: Pose, end: Pose) -> None:
        """The robot did not move while odometry went from `start` to `end`."""
        self._rejection = self._rejection.compose(start).compose(end.inverse())

    def update(self, observation: FloorObservation) -> None:
        if not (self._config.enabled and observation.visual_frame):
            return
        frame = observation.visual_frame._replace(pose=self._rejection.compose(observation.pose))
        previous = self._previous or frame
        self._previous = frame
        step = previous.pose.between(frame.pose)
        turn_rate = step.yaw / (frame.stamp - previous.stamp) if frame.stamp > previous.stamp else 0.0
        angle = float(np.dot(self.calibration, (step.yaw, step.x)))
        correction = Pose(y=step.x * angle / 2, yaw=angle)
        self._heading += step.yaw + angle
        if not self._reference:
            self._reference = frame, turn_rate
        elif self._reference[0].pose.is_apart_from(frame.pose, *self._config.view_spacing_m_rad):
            self._add_view(*self._reference, frame, turn_rate)
            walls = measure_wall_directions(
                observation.compute_confident_depths(), frame.camera_height, self._wall_config
            )
            if self._wall_config.enabled and len(walls.angles):
                self._add_walls(walls, turn_rate)
            correction = correction.compose(Pose(yaw=float(self._state[_HEADING])))
            self._heading += float(self._state[_HEADING])
            self._reference = frame, turn_rate
        self._correction = self._correction.compose(frame.pose).compose(correction).compose(frame.pose.inverse())

    def _add_view(self, reference: VisualFrame, reference_rate: float, frame: VisualFrame, turn_rate: float) -> None:
        config = self._config
        step = reference.pose.between(frame.pose)
        self._predict_state(step, turn_rate)
        to_geometry = np.zeros((len(ViewGeometry._fields), _STATE_SIZE))
        yaw_terms = [_TURN_SCALE, _BIAS, _LATENCY, _REFERENCE_STAMP, _STAMP, _SLIP]
        to_geometry[0, yaw_terms] = step.yaw, step.x, reference_rate - turn_rate, -1, 1, 1
        to_geometry[1:, [*range(_LATERAL, _STATE_SIZE), *range(_LEVER_ARM, _HEADING)]] = np.eye(len(to_geometry) - 1)
        geometry = to_geometry @ self._state + self._nominal_geometry
        expected_step = step._replace(yaw=step.yaw + geometry[0])
        matches = match_corners(
            reference, frame, expected_step, ViewGeometry(*geometry).lever_arm, config.max_round_trip_error_px
        )
        if matches and len(matches.first_rays) >= config.min_inlier_count:
            residuals, jacobians, weights = self._linearize(matches, step, geometry, frame.image.intrinsics.fx)
            self._correct_state(residuals, jacobians @ to_geometry, weights)

    def _add_walls(self, walls: WallDirections, turn_rate: float) -> None:
        covariance = self._covariance
        jacobian = np.zeros(_STATE_SIZE)  # of a wall's angle, plus the heading
        jacobian[[_HEADING, _STAMP, _LATENCY]] = -1, -1, turn_rate
        heading = self._heading - float(jacobian @ self._state)
        self._histogram.add_view(walls, heading)
        direction = self._histogram.find_better_direction(self._state[_WALLS] if covariance[_WALLS, _WALLS] else None)
        if direction is not None:
            self._state[_WALLS] = direction
            covariance[_WALLS] = covariance[:, _WALLS] = 0
            covariance[_WALLS, _WALLS] = 1
        if not covariance[_WALLS, _WALLS]:
            return
        jacobian[_WALLS] = 1
        view_variance = self._wall_config.view_std_rad**2
        variance = jacobian @ covariance @ jacobian + view_variance
        angles = walls.angles - walls.pitch_gains * self._state[_BOUNDARY_PITCH]
        errors = wrap_right_angle(angles + heading - self._state[_WALLS])
        inlier_weights = 1 / (1 + (errors**2 / (4 * (walls.variances + min(variance, 9 * view_variance)))) ** 3)
        weights = inlier_weights / walls.variances
        jacobian[_BOUNDARY_PITCH] = np.average(walls.pitch_gains, weights=weights)
        gain = covariance @ jacobian / (jacobian @ covariance @ jacobian + view_variance + 1 / weights.max())
        self._state += gain * np.average(errors, weights=weights)
        self._covariance = covariance - np.outer(gain, covariance @ jacobian)

    def _predict_state(self, step: Pose, turn_rate: float) -> None:
        config = self._config
        distance = abs(step.x)
        noise_std = np.zeros(_STATE_SIZE)
        noise_std[:_HEADING] = config.drift_fraction_per_view * self._prior_std
        noise_std[_BOUNDARY_PITCH] = self._wall_config.pitch_drift_rad_per_view
        noise_std[_STAMP] = config.stamp_std_s * turn_rate
        noise_std[_SLIP] = math.hypot(config.slip_std[0] * math.sqrt(distance), config.slip_std[1] * step.yaw)
        noise_std[_LATERAL] = config.lateral_std_m
        noise_std[[_PITCH, _ROLL]] = config.vibration_std_rad
        noise_std[[_DEPTH_OFFSET, _DEPTH_SCALE]] = config.common_inverse_depth_std
        noise = np.diag(noise_std)
        noise[_HEADING, _SLIP] = noise_std[_SLIP]
        transition = np.diag(np.arange(_STATE_SIZE) <= _WALLS).astype(float)
        transition[_REFERENCE_STAMP, _STAMP] = 1
        transition[_HEADING, [_TURN_SCALE, _BIAS]] = step.yaw, step.x
        self._state = transition @ self._state
        self._state[_HEADING] = 0  # `update` has applied the calibration's mean
        self._covariance = transition @ self._covariance @ transition.T + noise @ noise.T

    def _linearize(
        self, matches: CornerMatches, step: Pose, geometry: np.ndarray, focal_length: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each corner: its residual (2,), its Jacobian (2, geometry), and its inverse covariance (2, 2)."""
        config = self._config

        def predict_rays(offset: np.ndarray | float = 0.0, depth_offset: float = 0.0) -> np.ndarray:
            shifted = matches._replace(inverse_depths=matches.inverse_depths + depth_offset)
            return shifted.predict_rays(step, ViewGeometry(*(geometry + offset)))

        predicted = predict_rays()
        jacobians = np.stack([predict_rays(row) - predicted for row in _EPSILON * np.eye(len(geometry))], 2) / _EPSILON
        depth_std = config.inverse_depth_std[0] + config.inverse_depth_std[1] * matches.inverse_depths
        parallax = ((predict_rays(depth_offset=_EPSILON) - predicted) / _EPSILON * depth_std[:, None])[..., None]
        weights = matches.precisions * (focal_length / config.track_std_px) ** 2
        weighted = weights @ parallax
        weights = weights - weighted @ weighted.swapaxes(1, 2) / (1 + parallax.swapaxes(1, 2) @ weighted)
        return matches.second_rays - predicted, jacobians, weights

    def _correct_state(self, residuals: np.ndarray, jacobians: np.ndarray, weights: np.ndarray) -> None:
        """Iterates with Cauchy weights. A view that fits badly, as when someone walks past, is left out."""
        config = self._config
        weighted = jacobians.swapaxes(1, 2) @ weights
        hessians = weighted @ jacobians
        gradients = (weighted @ residuals[..., None])[..., 0]
        change = np.zeros(_STATE_SIZE)
        for scale in (16, 8, 4, 2, 1, 1):
            errors = residuals - jacobians @ change
            squared_errors = np.einsum("ni,nij,nj->n", errors, weights, errors)
            robust_weights = 1 / (1 + squared_errors / scale**2) ** 2
            robust_weights /= 1 + robust_weights.sum() / config.max_independent_corner_count
            hessian = np.tensordot(robust_weights, hessians, 1)
            covariance = np.linalg.solve(np.eye(_STATE_SIZE) + self._covariance @ hessian, self._covariance)
            change = covariance @ (robust_weights @ gradients)
        is_inlier = squared_errors < 4
        innovation = change @ (robust_weights @ gradients - hessian @ change)  # chi-squared, against the prior
        is_supported = is_inlier.sum() >= config.min_inlier_count and is_inlier.mean() > 0.5
        if is_supported and innovation < config.max_chi_squared:
            self._state += change
            self._covariance = (covariance + covariance.T) / 2
