"""The optimiser's keys, which `train` and `finetune` share."""

from typing import Annotated, Literal

from pydantic import Field

from l2tlab.values import AnyCase, Fraction, Number, Positive, Settings


class Optimisation(Settings):
    learning_rate: Positive = 3e-4
    warmup: Annotated[Fraction, Field(lt=1)] = 0.05
    decay: Annotated[Literal["cosine", "linear", "none"], AnyCase] = "cosine"
    weight_decay: Number = 0.1
    betas: tuple[Annotated[Number, Field(lt=1)], Annotated[Number, Field(lt=1)]] = (0.9, 0.999)
    epsilon: Positive = 1e-8
    clip: Positive | None = 1.0
    precision: Annotated[Literal["auto", "bf16", "fp32"], AnyCase] = "auto"
