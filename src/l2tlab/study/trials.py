"""Plans the functions that need a model, by trying each on a stand-in for an arm's model."""

from typing import Any

from l2tlab.core.errors import UserError
from l2tlab.core.functions import FunctionKind
from l2tlab.core.planned_functions import PlannedFunction, Trial, TrialError, plan_function
from l2tlab.core.store import Store
from l2tlab.models.abilities import Ability
from l2tlab.models.presets import estimate_parameters, model_config
from l2tlab.models.schema import Model
from l2tlab.study.load import Study

_LARGEST = 5_000_000  # parameters; a larger model's stand-in has its depth, but not its width
_USUAL_LAYERS = 12


def stand_in_config(study: Study, name: str) -> dict[str, Any]:
    """Give the configuration of a model that is like an arm's, but quick to build and run."""
    arm = study.arms[name]
    own = {} if arm.model.pretrained else model_config(arm.model)
    if own and estimate_parameters(arm.model, 0) <= _LARGEST:
        return {key: value for key, value in own.items() if key != "vocab_size"}
    is_encoder = arm.ability(study.arms) not in (Ability.WRITES, None)
    depth = {"num_hidden_layers": own.get("num_hidden_layers", _USUAL_LAYERS)}
    return model_config(Model(preset="encoder-tiny" if is_encoder else "tiny", config=depth))


def plan_with_trial(
    kind: FunctionKind, name: str, options: dict[str, Any], trial: Trial | None, store: Store
) -> PlannedFunction:
    """A trial loads torch, so it runs in a process of its own, and its outcome is remembered."""
    try:
        return plan_function(kind, name, options, trial, store)
    except TrialError as error:
        if kind.is_built_in(name, options):
            raise
        raise UserError(
            f"{error}\nThis was a trial on a small model with random weights. Mend the function "
            "or, if it is right and only needs a real model, give it the key `trial: false`."
        ) from None
