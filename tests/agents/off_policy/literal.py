"""SAC, DrQ, SVEA, CURL, TED and CMID, transcribed with loops and no regard for speed.

It shares no code with the package. It starts from copies of a learner's weights and random
streams, and draws from those in the same order.
"""

import math

import numpy as np
import torch
from torch.nn import functional


def sp(x):
    return torch.log1p(torch.exp(x))


def bce(logit, label):
    return -torch.log(torch.sigmoid(logit) if label else 1 - torch.sigmoid(logit))


def shift(images, pad, generator):
    _, _, height, width = images.shape
    rows, columns = torch.randint(-pad, pad + 1, (2, len(images)), generator=generator) + pad
    padded = np.pad(images.numpy(), [(0, 0), (0, 0), (pad, pad), (pad, pad)], "edge")
    crops = [
        p[:, r : r + height, c : c + width] for p, r, c in zip(padded, rows, columns, strict=True)
    ]
    return torch.tensor(np.array(crops))


def randconv(images, generator):
    """On the scale 0 to 255, so that the encoder's division leaves the sigmoid's own output."""
    kernels = torch.randn(len(images) * 3, 3, 3, 3, generator=generator).split(3)
    padded = torch.tensor(np.pad(images.numpy() / 255, [(0, 0), (0, 0), (1, 1), (1, 1)], "edge"))
    return 255 * torch.stack(
        [
            torch.cat([torch.sigmoid(functional.conv2d(frame, kernel)) for frame in stack.split(3)])
            for stack, kernel in zip(padded, kernels, strict=True)
        ]
    )


def mlp(weights, name, x):
    for layer in (0, 2, 4):
        x = x @ weights[f"{name}.{layer}.weight"].T + weights[f"{name}.{layer}.bias"]
        x = x.relu() if layer < 4 else x
    return x


def copied(module):
    return {k: v.detach().clone().requires_grad_() for k, v in module.named_parameters()}


def stream(generator):
    return torch.Generator().set_state(generator.get_state())


def under(weights, *prefixes):
    return [value for name, value in weights.items() if name.startswith(prefixes)]


def descend(adam, loss):
    adam.zero_grad()
    loss.backward()
    adam.step()


class Literal:
    def __init__(self, learner, keys):
        self.keys, self.generator, self.losses = keys, stream(learner.replay.generator), {}
        self.w, self.target = copied(learner.agent), copied(learner.agent)
        self.objective = next(iter(learner.agent.trainer.objectives["critic"].attached), None)
        self.own = {}
        if self.objective:
            objective = learner.agent.trainer.objectives["critic"].attached[self.objective]
            self.own, self.own_generator = copied(objective), stream(objective.host.generator)
        with_critic = list(self.own.values()) if self.objective == "critic/ted" else []
        self.critic_adam = torch.optim.Adam(under(self.w, "critic.") + with_critic, 1e-3)
        self.actor_adam = torch.optim.Adam(under(self.w, "policy_head.", "actor_encoder."), 1e-3)
        self.temperature_adam = torch.optim.Adam([self.w["log_temperature"]], 1e-4, (0.5, 0.999))
        encoder = under(self.w, "critic.encoder.")
        if self.objective == "critic/curl":
            self.curl_adam = torch.optim.Adam([*self.own.values(), *encoder], 1e-3)
        if self.objective == "critic/cmid":
            self.d_adam = torch.optim.Adam(self.own.values(), 1e-2)
            self.f_adam = torch.optim.Adam(encoder, 1e-3)

    def encode(self, w, images, convolutions="critic.encoder", rest="critic.encoder", stop=False):
        parts = []
        for x in images.split(3, dim=1) if self.keys["agent.per_frame"] else [images]:
            x = x / 255
            for layer, stride in [(0, 2), (2, 1)]:
                weight, bias = under(w, f"{convolutions}.trunk.layers.{layer}.")
                x = functional.conv2d(x, weight, bias, stride).relu()
            x = x.permute(0, 2, 3, 1).flatten(1)
            weight, bias, gain, offset = under(w, f"{rest}.projection.")
            x = (x.detach() if stop else x) @ weight.T + bias
            x = (x - x.mean(1, keepdim=True)) / (x.var(1, correction=0, keepdim=True) + 1e-5).sqrt()
            parts.append(torch.tanh(gain * x + offset))
        return torch.cat(parts, dim=1)

    def q(self, w, images, actions):
        inputs = torch.cat([self.encode(w, images), actions], dim=1)
        return [mlp(w, f"critic.heads.{head}", inputs)[:, 0] for head in (0, 1)]

    def act(self, images):
        if self.objective == "critic/ted":
            z = self.encode(self.w, images).detach()
        elif self.keys["agent.shared_encoder"]:
            z = self.encode(self.w, images, rest="actor_encoder", stop=True)
        else:
            z = self.encode(self.w, images, "actor_encoder", "actor_encoder")
        mu, raw = mlp(self.w, "policy_head", z).chunk(2, dim=1)
        sigma = torch.exp(-10 + 6 * (torch.tanh(raw) + 1))
        y = mu + sigma * torch.randn(mu.shape, generator=self.generator)
        log_pi = torch.distributions.Normal(mu, sigma).log_prob(y) - 2 * (
            math.log(2) - y - sp(-2 * y)
        )
        return torch.tanh(y), log_pi.sum(dim=1)

    def update(self, history, number):
        """`history` holds every transition so far, as a dictionary."""
        generator, algorithm, w = self.generator, self.keys["agent.algorithm"], self.w
        self.history, self.losses = history, {}
        self.rows = torch.randint(
            len(history), (self.keys["agent.batch_size"],), generator=generator
        )
        o, a, r, terminated, o_next = map(self.column, ("o", "a", "r", "terminated", "o_next"))

        def shifted(images):
            return shift(images, self.keys["agent.padding"], generator)

        if algorithm == "drq":
            seen, second, nexts = shifted(o), shifted(o), [shifted(o_next), shifted(o_next)]
        elif algorithm == "svea":
            seen, second, nexts = shifted(o), randconv(o, generator), [shifted(o_next)]
        elif self.objective == "critic/curl":
            seen, nexts = shifted(o), [shifted(o_next)]
        else:
            seen, nexts = o, [o_next]

        temperature, ys = w["log_temperature"].exp(), []
        for view in nexts:
            a_next, log_pi = self.act(view)
            value = torch.minimum(*self.q(self.target, view, a_next)) - temperature * log_pi
            ys.append(r + 0.99 * (1 - terminated) * value)
        y = (sum(ys) / len(ys)).detach()

        def loss_on(view):
            return sum(((q - y) ** 2).mean() for q in self.q(w, view, a))

        loss = loss_on(seen)
        if algorithm != "sac":
            loss = (
                loss + loss_on(second) if algorithm == "drq" else 0.5 * loss + 0.5 * loss_on(second)
            )
        self.losses["critic_loss"] = loss
        if self.objective == "critic/ted":
            loss = loss + self.ted([seen, second], nexts[0])
        descend(self.critic_adam, loss)

        if number % 2 == 0:
            action, log_pi = self.act(seen)
            loss = (temperature.detach() * log_pi - torch.minimum(*self.q(w, seen, action))).mean()
            descend(self.actor_adam, self.losses.setdefault("actor_loss", loss))
            loss = (temperature * (-log_pi + a.shape[1]).detach()).mean()
            descend(self.temperature_adam, self.losses.setdefault("temperature_loss", loss))
            for name in w:
                rate = 0.05 if name.startswith("critic.encoder") else 0.01
                self.target[name] = ((1 - rate) * self.target[name] + rate * w[name]).detach()
            if self.objective == "critic/curl":
                self.curl(seen, o)
        if self.objective == "critic/cmid":
            self.cmid([seen, second])

    def column(self, name, rows=None):
        rows = self.rows if rows is None else rows
        return torch.stack([torch.as_tensor(self.history[row][name]) for row in rows])

    def target_of_shifted(self, images):
        images = shift(images, self.keys["agent.padding"], self.own_generator)
        return self.encode(self.target, images).detach()

    def curl(self, seen, o):
        anchors, keys = self.encode(self.w, seen), self.target_of_shifted(o)
        terms = []
        for i, anchor in enumerate(anchors):
            logits = torch.stack([anchor @ self.own["bilinear"] @ key for key in keys])
            terms.append(logits.exp().sum().log() - logits[i])
        descend(self.curl_adam, self.losses.setdefault("critic/curl/loss", sum(terms) / len(terms)))

    def ted(self, views, o_next):
        count, generator = len(self.rows), self.own_generator
        offsets = torch.randint(1, count, (2, count), generator=generator)
        draws = torch.rand(count, generator=generator)
        anywhere = torch.randint(len(self.history), (count,), generator=generator)
        distant = []
        for row, draw, fallback in zip(self.rows, draws, anywhere, strict=True):
            episode = self.history[row]["episode"]
            same = [
                j
                for j, t in enumerate(self.history)
                if t["episode"] == episode and abs(j - row) > 1
            ]
            distant.append(same[int(draw * len(same))] if same else fallback)
        far = self.target_of_shifted(self.column("o_next", distant))
        own = self.encode(self.target, o_next).detach()
        k1, k2, b, k_bar, b_bar = self.own["vectors"]
        terms = []
        for view, images in enumerate(views):
            for i, x in enumerate(self.encode(self.w, images)):
                for w, label in [
                    (own[i], 1),
                    (own[(i + offsets[view, i]) % count], 0),
                    (far[i], 0),
                ]:
                    logit = self.own["constant"] + sum(
                        abs(k1[n] * x[n] + k2[n] * w[n] + b[n]) - (k_bar[n] * x[n] + b_bar[n]) ** 2
                        for n in range(len(x))
                    )
                    terms.append(bce(logit, label))
        return self.losses.setdefault("critic/ted/loss", sum(terms) / len(terms))

    def cmid(self, views, k=5):
        z = torch.cat([self.encode(self.w, view[:, -3:]) for view in views])
        p = self.target_of_shifted(self.column("previous_frame")).repeat(2, 1)
        b = self.column("previous_a").repeat(2, 1)
        (count, size), q = z.shape, torch.randperm(k, generator=self.own_generator)

        def d(latent, i, n):
            only_n = torch.zeros(size)
            only_n[n] = p[i, n]
            return mlp(self.own, "discriminator", torch.cat([latent, only_n, b[i]]))[0]

        real, permuted = [], []
        for n in range(size):
            columns = torch.cat([p[:, n : n + 1], b], dim=1).numpy()
            columns = (columns - columns.mean(0)) / np.maximum(columns.std(0, ddof=1), 1e-6)
            for i in range(count):
                distances = np.linalg.norm(columns - columns[i], axis=1)
                v = [
                    g for *_, g in sorted((distances[g], (g - i) % count, g) for g in range(count))
                ][:k]
                assert v[0] == i
                real.append(sp(-d(z[i].detach(), i, n)))
                for j in range(k):
                    g, h = v[j], v[q[j]]
                    sample = z[h].detach().clone()
                    sample[n] = z[g, n].detach()
                    permuted.append(sp(d(sample, g, n)))
        loss = 0.5 * sum(real) / len(real) + 0.5 * sum(permuted) / len(permuted)
        descend(self.d_adam, self.losses.setdefault("critic/cmid/discriminator_loss", loss))
        self.discriminator_gradients = [each.grad.clone() for each in self.own.values()]
        fooling = sum(sp(d(z[i], i, n)) for n in range(size) for i in range(count)) / (size * count)
        descend(self.f_adam, 0.1 * self.losses.setdefault("critic/cmid/encoder_loss", fooling))
