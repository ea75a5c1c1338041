"""Measure a plain PyTorch model that takes [batch, height, width, channels], from 0 to 1."""

from torch import distributions, nn

import repscope

body = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Flatten(), nn.Linear(6 * 16 * 8, 16))
head = nn.Linear(16, 2)  # load your own weights into both


def encoder(images):  # repscope gives [batch, channels, height, width], from 0 to 255
    return body(images.permute(0, 2, 3, 1) / 255)


def policy(images):
    return distributions.Categorical(logits=head(encoder(images))).sample()


with repscope.make_env("assembly") as env:
    steps = repscope.collect(env, policy, steps=4096)
result = repscope.measure(steps, {"mine": encoder}, rows=512)
print({metric: entry["nats"] for metric, entry in result["encoders"]["mine"].items()})
repscope.saliency(encoder, steps.observations[0, :1]).save("saliency.png")
