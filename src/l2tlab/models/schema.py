"""This is the study's `model` key."""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from l2tlab.core.keys import OneOf, Revision
from l2tlab.core.values import AnyCase

Preset = Literal["tiny", "small", "100m", "500m", "1b"]
EncoderPreset = Literal["encoder-tiny", "encoder-small", "encoder-medium", "encoder-base"]


class Model(OneOf):
    """Give one of `preset`, `architecture` and `pretrained`."""

    choices = ("preset", "architecture", "pretrained")
    default_choice = {"preset": "tiny"}
    preset: Annotated[Literal[Preset, EncoderPreset], AnyCase] | None = None
    """A [size by name](data.md#models). The default is `tiny`."""
    architecture: Annotated[str, AnyCase] | None = None
    """Any `transformers` model type, such as `llama`, `t5` or `roberta`."""
    pretrained: str | None = None
    """A hub name or a local folder, with its own tokenizer."""
    revision: Revision | None = None
    """On the hub."""
    config: dict[str, JsonValue] = Field(default_factory=dict)
    """Arguments of the `transformers` configuration, on top of the defaults."""

    @property
    def is_encoder_preset(self) -> bool:
        return (self.preset or "").startswith("encoder-")

    @model_validator(mode="after")
    def _keys_have_a_use(self) -> Self:
        if self.revision and not self.pretrained:
            raise ValueError("`revision` goes with `pretrained`")
        if self.config and self.pretrained:
            raise ValueError("a pretrained model brings its own `config`")
        return self
