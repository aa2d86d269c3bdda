"""The stages that train both encoders: on rendered views, and then again with more of those that `small` misreads."""

import math
from dataclasses import dataclass
from pathlib import Path

from torch import nn
from torch.optim.swa_utils import AveragedModel

from memory_nav.core.config_loader import check_ranges
from memory_nav.models.backbones import DinoBackbone
from memory_nav.models.lens_encoders import LargeHead, SmallEncoder
from memory_nav.models.pretrained import DINO, MOBILENET, load_pretrained
from memory_nav.training.datasets.encoder_dataset import render_bare_views, render_drop_views
from memory_nav.training.datasets.hard_views import load_or_mine_hard_views
from memory_nav.training.datasets.shards import ViewDataset, count_shards
from memory_nav.training.datasets.token_cache import load_or_compute_tokens
from memory_nav.training.stages.encoder import StudentData, TeacherDataset, distill_small_encoder, train_large_head

_MAX_VALIDATION_PLAN_COUNT = 40


@dataclass(frozen=True)
class EncoderRecipe:
    """The keys of config/train.yaml that concern the encoders."""

    plans: int
    teacher_plans: int
    drop_plans: int
    bare_plans: int
    hard_plans: int
    head_steps: int
    encoder_steps: int
    hard_steps: int
    batch: int

    def __post_init__(self) -> None:
        check_ranges(self, plans=(1, 50_000), teacher_plans=(1, self.plans))
        check_ranges(self, drop_plans=(1, 50_000), bare_plans=(1, 50_000), hard_plans=(0, 50_000))
        check_ranges(self, head_steps=(1, 10**7), encoder_steps=(1, 10**7), hard_steps=(1, 10**7), batch=(3, 1024))


def train_encoders(
    head: LargeHead,
    small: SmallEncoder,
    recipe: EncoderRecipe,
    directory: Path,
    worker_count: int,
    backbone_directory: str = "",
) -> None:
    """Trains both in place, on their device."""
    backbone = DinoBackbone(load_pretrained(DINO, backbone_directory)).to(head.decoder.inverse_temperature.device)
    pretrained = load_pretrained(MOBILENET)
    small.backbone.load_state_dict({name: pretrained[name] for name in small.backbone.state_dict()})

    def load_dataset(split: str, plan_count: int, teacher_plan_count: int) -> TeacherDataset:
        shards = ViewDataset(directory / "views", split, plan_count, worker_count).shards
        teacher_shards = shards[: count_shards(teacher_plan_count)]
        return TeacherDataset(shards, load_or_compute_tokens(directory / "tokens" / split, backbone, teacher_shards))

    training = load_dataset("training", recipe.plans, recipe.teacher_plans)
    validation_plan_count = min(math.ceil(recipe.teacher_plans / 20), _MAX_VALIDATION_PLAN_COUNT)
    validation = load_dataset("validation", validation_plan_count, validation_plan_count)
    drop_views, bare_views = (
        ViewDataset(directory / name, "training", plan_count, worker_count, render).shards
        for name, plan_count, render in (
            ("drop_views", recipe.drop_plans + recipe.hard_plans, render_drop_views),
            ("bare_views", recipe.bare_plans, render_bare_views),
        )
    )
    train_large_head(head, training, validation, directory / "head", recipe.head_steps, recipe.batch)
    data = StudentData(training, drop_views[: count_shards(recipe.drop_plans)], bare_views)
    distill_small_encoder(small, head, data, validation, directory / "encoder", recipe.encoder_steps, recipe.batch)
    encoders = nn.ModuleList([head, small])
    mean = AveragedModel(encoders, use_buffers=True)
    mean.update_parameters(encoders)

    candidates = training.samples + drop_views + bare_views
    hard_views = load_or_mine_hard_views(directory / "hard_views" / "training", small, candidates)
    teacher_views = hard_views[: math.ceil(len(training.tokens) / 3)]
    hard_tokens = load_or_compute_tokens(directory / "tokens" / "hard", backbone, teacher_views)
    # Listing a shard twice doubles its weight.
    training = TeacherDataset(2 * teacher_views + candidates, 2 * hard_tokens + training.tokens)
    train_large_head(head, training, validation, directory / "hard_head", recipe.head_steps, recipe.batch)
    data = StudentData(training, hard_views, bare_views)
    distill_small_encoder(
        small, head, data, validation, directory / "hard_encoder", recipe.hard_steps, 2 * recipe.batch
    )
    # The second round alone sees more false obstacles than the mean of both rounds' weights.
    mean.update_parameters(encoders)
    encoders.load_state_dict(mean.module.state_dict())
