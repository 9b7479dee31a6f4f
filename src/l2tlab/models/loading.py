"""Loads saved models and tokenizers of any family, and reads facts from them."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import AddedToken, processors
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoTokenizer,
    PreTrainedModel,
)

from l2tlab.core.checksums import check_intact
from l2tlab.core.errors import PermanentError, UserError
from l2tlab.core.files import read_json
from l2tlab.core.hub import lacks_token, model_files
from l2tlab.core.store import JOB_FILE, Store
from l2tlab.models.modeling_own import OwnConfig, OwnModel
from l2tlab.models.tokenizer_code import NO_TOKENIZER_CODE

_SAMPLING = ("dropout", "alpha")
_UNTRUSTED = (
    "it comes with code of its own. To run that code, name the model in a study with "
    "`trust_remote_code: true`, or load it with `trust_remote_code=True` of transformers."
)

# So transformers takes these classes for a user's model, and need not copy the saved ones.
AutoConfig.register(OwnConfig.model_type, OwnConfig, exist_ok=True)
for _auto_class in (AutoModel, AutoModelForCausalLM, AutoModelForMaskedLM):
    _auto_class.register(OwnConfig, OwnModel, exist_ok=True)


def quieten() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def checkpoints_of(id: str, store: Store, which: str = "all") -> Iterator[tuple[int, Path]]:
    """Yield the training tokens and the folder of each of a job's models, or of its `final` one."""
    for piece in for_each_checkpoint(id, store, which, lambda *checkpoint: checkpoint):
        yield piece()


def for_each_checkpoint(
    id: str, store: Store, which: str, score: Callable[[int, Path], Any]
) -> list[Callable[[], Any]]:
    """The pieces of an evaluation, which call `score` with a model's tokens and folder."""

    def piece(tokens: int, folder: str) -> Any:
        return score(tokens, check_intact(store, id, folder))

    saved = store.summary(id)["checkpoints"]
    chosen = saved[-1:] if which == "final" else saved
    return [functools.partial(piece, one["tokens"], one["folder"]) for one in chosen]


def final_model(id: str, store: Store) -> Path:
    """The folder of the model that a download, a run or a fine-tuning ends with."""
    return next(checkpoints_of(id, store, "final"))[1]


def _is_trusted(source: str | Path) -> bool:
    """A job's folder holds a model's code only if the study has written it, or trusts it."""
    folder = Path(source).resolve()
    is_of_a_job = any((parent / JOB_FILE).exists() for parent in folder.parents[:2])
    return is_of_a_job and any(folder.glob("*.py"))


def _from_pretrained(auto_class: Any, source: str | Path, **options: Any) -> Any:
    try:
        return auto_class.from_pretrained(source, trust_remote_code=_is_trusted(source), **options)
    except (OSError, ValueError, ImportError) as error:
        reason = str(error).strip().splitlines()[0]
        if "trust_remote_code" in str(error):
            reason = _UNTRUSTED
        raise UserError(f"cannot load '{source}' as a language model: {reason}") from None


def load_config(source: str | Path) -> Any:
    return _from_pretrained(AutoConfig, source)


def load_backbone(source: str | Path) -> PreTrainedModel:
    """Load a model of any family without its output layer."""
    model = load_weights(AutoModel, source)
    if isinstance(model, OwnModel) and not model.get_output_embeddings():
        raise PermanentError(
            "no `nn.Linear` makes this model's logits, so it has no states to read"
        )
    return model


def load_weights(kind: Any, source: str | Path) -> PreTrainedModel:
    model, loading = _from_pretrained(kind, source, dtype=torch.float32, output_loading_info=True)
    # Nothing here reads a pooler, and RoBERTa's checkpoints have none.
    if missing := sorted(key for key in loading["missing_keys"] if not key.startswith("pooler.")):
        raise UserError(
            f"'{source}' is no whole language model: it lacks {missing[0]}, which would be random"
        )
    return model


def load_tokenizer(source: str | Path, reads_specials: bool = False) -> Any:
    path = Path(source, "tokenizer_config.json")
    runs_code = _is_trusted(source) and path.exists()
    runs_code = runs_code and read_json(path).get("auto_map") != NO_TOKENIZER_CODE
    try:
        # By default, "</s>" in a user's text is plain text and not a special token.
        tokenizer = AutoTokenizer.from_pretrained(
            source, split_special_tokens=not reads_specials, trust_remote_code=runs_code
        )
    except (OSError, ValueError, ImportError) as error:
        raise UserError(f"cannot load the tokenizer of '{source}': {error}") from None
    if len(tokenizer) - len(tokenizer.all_special_ids) < 2:
        raise UserError(f"'{source}' has no tokenizer files")
    _stop_sampling(tokenizer)
    return tokenizer


def add_mask_token(tokenizer: Any) -> None:
    if tokenizer.mask_token is None:
        tokenizer.add_special_tokens({"mask_token": AddedToken("<mask>", lstrip=True)})


def encoder_tokenizer(folder: Path) -> Any:
    """Load a tokenizer, and add a mask, a padding token and an opening token if it lacks them."""
    tokenizer = load_tokenizer(folder, reads_specials=True)  # This setting is saved with it.
    add_mask_token(tokenizer)
    if tokenizer.pad_token_id in (None, start_token(tokenizer)):
        tokenizer.add_special_tokens({"pad_token": "<pad>"})
    if not tokenizer("")["input_ids"]:
        id = start_token(tokenizer)
        start = tokenizer.convert_ids_to_tokens(id)
        tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
            [start, "$A"], [start, "$A", f"{start}:1", "$B:1"], [(start, id)]
        )
    return tokenizer


def frame_of(tokenizer: Any) -> tuple[list[int], list[int]]:
    """The special tokens that a tokenizer puts before a text, and those after it."""
    sample = tokenizer("a")
    text = [place for place, word in enumerate(sample.word_ids()) if word is not None]
    return sample["input_ids"][: text[0]], sample["input_ids"][text[-1] + 1 :]


def vocabulary_size(tokenizer: Any) -> int:
    return int(max(tokenizer.get_vocab().values())) + 1


def _stop_sampling(tokenizer: Any) -> list[tuple[Any, str, Any]]:
    """Turn off BPE dropout and a unigram model's sampling, and return the earlier settings."""
    rule = getattr(getattr(tokenizer, "backend_tokenizer", None), "model", None)
    before = [(rule, key, value) for key in _SAMPLING if (value := getattr(rule, key, None))]
    for _, key, _ in before:
        setattr(rule, key, None)
    return before


@contextlib.contextmanager
def without_dropout(model: Any, tokenizer: Any) -> Iterator[None]:
    """Score with a caller's own model and tokenizer, and leave both as they were."""
    modes = [(module, "training", module.training) for module in model.modules()]
    before = [*modes, *_stop_sampling(tokenizer)]
    model.eval()
    try:
        yield
    finally:
        for owner, key, value in before:
            setattr(owner, key, value)


def embedded_tokens(model: Any) -> int:
    """How many tokens a model can read. A user's may have no table of embeddings."""
    embeddings = model.get_input_embeddings()
    return int(model.config.vocab_size if embeddings is None else len(embeddings.weight))


def plain_head(model: Any) -> Any:
    """The layer that makes a model's logits, unless a user's code goes on to reshape them."""
    is_plain = hasattr(model, "get_output_embeddings") and getattr(model, "ends_in_head", True)
    return model.get_output_embeddings() if is_plain else None


@torch.no_grad()
def last_layer(model: Any, head: Any, text_inputs: Callable[..., dict[str, Any]]) -> Any:
    """The head if it is a linear layer that gives the logits. Some models cap or scale them."""
    if type(head) is not torch.nn.Linear:
        return None
    ids = torch.ones((1, 2), dtype=torch.long, device=head.weight.device)
    planted = torch.full((1, 2, head.out_features), 1000.0, device=ids.device)
    with head.register_forward_hook(lambda *_: planted.clone()):
        logits = model(**text_inputs(ids), use_cache=False).logits
    return head if torch.equal(logits, planted) else None


def check_tokens(model: Any, tokenizer: Any, ids: Iterable[int]) -> None:
    """Refuse a token that was added to a tokenizer, and not to its model."""
    size = embedded_tokens(model)
    if (last := int(max(ids, default=0))) >= size:
        raise PermanentError(lacks_token(tokenizer.convert_ids_to_tokens(last), last, size))


def tokenizer_files(folder: Path) -> list[Path]:
    names = model_files([path.name for path in folder.iterdir()], weights=False)
    of_the_model = ("config.json", "generation_config.json", "checksums.json", "classes.json")
    return [folder / n for n in names if n not in of_the_model and not n.endswith(".index.json")]


def start_token(tokenizer: Any) -> int:
    """The id that opens a causal model's text, and so also ends the text before it."""
    for id in (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.cls_token_id):
        if id is not None:
            return int(id)
    raise UserError(f"the tokenizer of '{tokenizer.name_or_path}' has no token to start a text")


def context_length(model: PreTrainedModel) -> int:
    # RoBERTa and its like number their positions from after the padding id.
    unused = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", None)
    positions = getattr(model.config, "max_position_embeddings", None) or 10**9
    return positions - (0 if unused is None else unused + 1)
