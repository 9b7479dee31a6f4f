"""The optimiser's keys, which `train` and `finetune` share."""

from typing import Annotated, Literal

from pydantic import Field

from l2tlab.values import AnyCase, Fraction, Number, Positive, Settings


class Optimisation(Settings):
    learning_rate: Positive = 3e-4
    """The peak rate."""
    warmup: Annotated[Fraction, Field(lt=1)] = 0.05
    """The linear rise of the rate, as a share of the schedule."""
    decay: Annotated[Literal["cosine", "linear", "none"], AnyCase] = "cosine"
    """How the rate then falls to zero."""
    weight_decay: Number = 0.1
    """Not applied to biases and normalisation gains."""
    betas: tuple[Annotated[Number, Field(lt=1)], Annotated[Number, Field(lt=1)]] = (0.9, 0.999)
    """AdamW's."""
    epsilon: Positive = 1e-8
    """AdamW's."""
    clip: Positive | None = 1.0
    """The largest gradient norm, or `null`."""
    precision: Annotated[Literal["auto", "bf16", "fp32"], AnyCase] = "auto"
    """`auto` is bf16 where the hardware has it. Weights stay in float32."""
