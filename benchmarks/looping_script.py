"""The peer of a whole study: python -m looping_script TASK.json, as a careful user would write it.

It imports its libraries and tokenises once, uses all cores, and tries the settings that matter on a
few steps and sentences before it takes the best. It calls lm-eval's model directly, which leaves
out the time that lm-eval spends on its tasks.
"""

import gzip
import json
import sys
import time
from collections import Counter
from pathlib import Path

import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from tokenizers import ByteLevelBPETokenizer

from l2tlab.models.devices import choose_device

task = json.loads(Path(sys.argv[1]).read_text())
choose_device("cpu")  # which tunes the allocator, for both sides alike
spent = Counter()


def documents(most_bytes=5_000_000):
    for path in task["text"]:
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            for text in (json.loads(line)["text"] for line in lines):
                if (most_bytes := most_bytes - len(text.encode())) < 0:
                    return
                yield text


texts, bpe = list(documents()), ByteLevelBPETokenizer()
bpe.train_from_iterator(texts, vocab_size=4096, special_tokens=["<s>"], show_progress=False)
tokenizer = transformers.PreTrainedTokenizerFast(
    tokenizer_object=bpe, bos_token="<s>", eos_token="<s>"
)
ids = torch.tensor([id for encoded in bpe.encode_batch(texts) for id in (0, *encoded.ids)])
rows = [{"input_ids": row, "labels": row} for row in ids.split(task["sequence_length"])[:-1]]
requests = [Instance("loglikelihood", {}, ("", f" {text}"), 0) for text in task["sentences"]]


def train(seed, steps, compile):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(**task["model"], vocab_size=4096, use_cache=False)
    model = transformers.AutoModelForCausalLM.from_config(config)
    arguments = transformers.TrainingArguments(
        per_device_train_batch_size=task["batch_size"],
        max_steps=steps,
        learning_rate=3e-3,
        warmup_steps=steps // 20,
        optim="adamw_torch_fused",
        seed=seed,
        torch_compile=compile,
        use_cpu=True,
        report_to=[],
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
    )
    transformers.Trainer(model, arguments, train_dataset=rows).train()
    return model.eval()


def score(model, batch_size, some):
    return HFLM(model, tokenizer=tokenizer, batch_size=batch_size).loglikelihood(some, True)


def timed(part, function, *arguments):
    started = time.monotonic()
    result = function(*arguments)
    spent[part] += time.monotonic() - started
    return result


model = timed("warming up", train, 0, 2, False)
timed("compiling", train, 0, 2, True)
for compile in (False, True):
    timed(f"trying compile={compile}", train, 0, 30, compile)
for size in (32, 64, 128, 256):
    timed(f"trying batch={size}", score, model, size, requests[::30])
steps = -(-task["tokens"] // (task["batch_size"] * task["sequence_length"]))
gain = (spent["trying compile=False"] - spent["trying compile=True"]) * steps / 30 * task["seeds"]
compile = gain > spent["compiling"]
size = min((32, 64, 128, 256), key=lambda size: spent[f"trying batch={size}"])
trials = sum(spent.values()) - (spent["compiling"] if compile else 0)  # which count for nothing

for seed in range(task["seeds"]):
    model = timed("training", train, seed, steps, compile)
    model.save_pretrained(f"seed{seed}")
    scores = [score for score, _ in timed("scoring", score, model, size, requests)]
    print(seed, sum(good > bad for good, bad in zip(scores[::2], scores[1::2], strict=True)))
print(json.dumps({**spent, "trials": trials, "compile": compile, "batch": size}))
