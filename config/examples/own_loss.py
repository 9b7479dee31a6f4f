from torch import nn


def focal(batch, *, gamma: float = 2):
    """Weight each token by how unlikely the model finds it (Lin et al. 2017)."""
    probability = (-batch.cross_entropy).exp().detach()
    return (1 - probability) ** gamma * batch.cross_entropy


class look_back(nn.Module):
    """Recall the token before the current one, with a head that the saved model will not have."""

    def __init__(self, config):
        super().__init__()
        self.head = nn.Linear(config.hidden_size, config.vocab_size)

    def forward(self, batch):
        logits = self.head(batch.hidden[:, 1:]).transpose(1, 2)
        losses = nn.functional.cross_entropy(logits, batch.ids[:, :-1], reduction="none")
        return nn.functional.pad(losses, (1, 0))  # the first position has nothing to recall
