"""These are the study's keys for training: the optimizer, the budget, and the devices."""

import math
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from l2tlab.core.values import AnyCase, Bytes, Count, Fraction, Number, Positive, Settings, Whole

Decay = Annotated[Literal["cosine", "linear", "wsd", "none"], AnyCase]


class Optimisation(Settings):
    optimizer: Annotated[Literal["adamw", "muon"], AnyCase] = "adamw"
    """[Muon](data.md#the-optimiser) updates the layers' matrices, and leaves the rest to AdamW."""
    learning_rate: Positive = 3e-4
    """The peak rate."""
    warmup: Annotated[Fraction, Field(lt=1)] = 0.05
    """The linear rise of the rate, as a share of the schedule."""
    decay: Decay = "cosine"
    """How the rate then falls to zero. `wsd` holds it at its peak until the cool-down."""
    cooldown: Annotated[Fraction, Field(gt=0)] = 0.2
    """With `decay: wsd`, the share of the schedule in which the rate falls in a straight line."""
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

    @model_validator(mode="after")
    def _cooldown_has_a_use(self) -> Self:
        if self.decay != "wsd" and "cooldown" in self.changed():
            raise ValueError("`cooldown` goes with `decay: wsd`")
        return self


class Train(Optimisation):
    """Pre-training: its budget, its batches and its optimiser."""

    tokens: Count
    """Rounded up to whole updates. Padding counts."""
    sequence_length: Annotated[Count, Field(ge=32, le=131_072)] = 2048
    """Tokens in a row."""
    batch_size: Count = 256
    """Rows per update, over all devices."""
    schedule_tokens: Count | None = None
    """A longer schedule, of which the run is the beginning."""
    loss: Annotated[Literal["example", "answer"], AnyCase] = "example"
    """On the whole example, or its answer alone. Raw text always carries loss."""
    attention: Annotated[Literal["across", "within"], AnyCase] = "across"
    """Across the examples of a row, or within each."""
    packing: Annotated[Literal["run_on", "whole"], AnyCase] = "run_on"
    """Raw text runs on from row to row, or is [packed as tasks are](objectives.md#packing)."""
    checkpoints: Annotated[Count, Field(le=1000)] = 1
    """Evenly spaced models to keep and score. The last is the final one."""
    max_passes: Positive = 4.0
    """A run that would repeat a stream more often is refused."""
    shared_source: Annotated[Fraction, Field(gt=0)] = 0.4
    """With `scenario: shared`, the text that is read, as a share of `tokens`."""

    @property
    def step_tokens(self) -> int:
        return self.batch_size * self.sequence_length

    @property
    def steps(self) -> int:
        return math.ceil(self.tokens / self.step_tokens)

    @property
    def checkpoint_steps(self) -> list[int]:
        return [self.steps * (n + 1) // self.checkpoints for n in range(self.checkpoints)]

    @model_validator(mode="after")
    def _enough_steps(self) -> Self:
        if self.tokens < self.step_tokens * self.checkpoints:
            raise ValueError(
                f"{self.tokens:,} tokens are too few for {self.checkpoints} checkpoint(s): one "
                f"update takes batch_size x sequence_length = {self.step_tokens:,}"
            )
        if (self.schedule_tokens or self.tokens) < self.tokens:
            raise ValueError("schedule_tokens cannot be less than tokens")
        return self


def _gpu_model(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.]+", name):
        raise ValueError(
            "Snakemake takes letters, digits, _ and . in a GPU's name. Choose other GPUs by "
            "`gpu_constraint` or `gpu_partition` in site.yaml."
        )
    return name


GpuModel = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_gpu_model)]


class Resources(Settings):
    """How a run is computed. Nothing here is in a fingerprint."""

    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], AnyCase] = "auto"
    """With `cpu`, `gpus` is the number of processes."""
    threads: Count | None = None
    """By default 1 below 5M parameters, so that runs go side by side."""
    gpus: Whole = 1
    """For each run, on each node. 0 means the CPU, as does a machine without any."""
    gpu_model: GpuModel | None = None
    """On Slurm, in place of the site's."""
    memory: Annotated[Bytes, Field(ge=10**8)] | None = None
    """Host memory on each node, on Slurm. By default it follows the model."""
    nodes: Count = 1
    """On Slurm."""
    micro_batch: Count | None = None
    """Rows per forward pass; on CUDA, by default what should fit, up to 16,384 tokens."""
    activation_checkpointing: bool = False
    """Saves memory, and takes longer."""
    fsdp: bool = False
    """Slice the model and optimiser over the devices."""
    compile: Annotated[Literal["auto"], AnyCase] | bool = "auto"
    """`torch.compile`. `auto` uses it where the run is long enough to gain."""
    save_minutes: Positive = 30.0
    """How often a run saves the state that it would resume from."""
    tflops: Positive | None = None
    """The speed that estimates assume for one device: by default 150 on a GPU."""
