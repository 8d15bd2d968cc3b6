"""A feed whose truth is known: tastes drift, items come and go, and clicks are late and biased."""

import heapq
from dataclasses import dataclass

import numpy as np

from nbstream_feed.cli import EXPLORE
from nbstream_feed.late_clicks import settled
from nbstream_feed.messages import Click, Impression, Request
from nbstream_feed.model import learn, new_model
from nbstream_feed.ranking import rank

GENRES = ["art", "cars", "food", "games", "music", "news", "sport", "travel"]


@dataclass
class World:
    """Times are in requests. A click's log-odds are -2, plus a quality, plus the user's taste."""

    seed: int = 0
    users: int = 100
    items: int = 40
    candidates: int = 20
    slots: int = 5
    exponent: float = 1.0  # Position k is looked at with the chance k^-exponent.
    new_item_every: float = 250
    taste_lasts: float = 20_000  # On average, for each user and genre.
    click_delay: float = 50  # On average.
    deadline: int = 300

    def __post_init__(self):
        self._rng = rng = np.random.default_rng(self.seed)
        self._tastes = rng.normal(size=(self.users, len(GENRES)))
        self._numbers = np.arange(self.items)
        self._qualities = rng.normal(0, 0.7, self.items)
        self._genres = rng.integers(len(GENRES), size=self.items)
        self.examination = np.arange(1, self.slots + 1) ** -self.exponent

    def next_request(self, now):
        """A request, each candidate's true click rate, and each slot's luck and delay.

        None of it depends on what was shown before, so every ranker meets the same stream.
        """
        rng = self._rng
        if rng.random() < 1 / self.new_item_every:
            oldest = self._numbers.argmin()
            self._numbers[oldest] += self.items
            self._qualities[oldest] = rng.normal(0, 0.7)
            self._genres[oldest] = rng.integers(len(GENRES))
        for _ in range(rng.poisson(self._tastes.size / self.taste_lasts)):
            self._tastes.flat[rng.integers(self._tastes.size)] = rng.normal()
        user, offered = (
            int(rng.integers(self.users)),
            rng.permutation(self.items)[: self.candidates],
        )
        genres = self._genres[offered]
        rates = 1 / (1 + np.exp(2 - self._qualities[offered] - self._tastes[user, genres]))
        items = [
            {"item_id": f"i{number}", "genres": GENRES[genre]}
            for number, genre in zip(self._numbers[offered].tolist(), genres.tolist(), strict=True)
        ]
        delays = rng.exponential(self.click_delay, self.slots)
        return Request(now, {"user_id": f"u{user}"}, items), rates, rng.random(self.slots), delays


class Ranker:
    """The feed ranker, as `play` drives it."""

    def __init__(self, model=None, explore=EXPLORE, learns=True, seed=0):
        self.model = new_model() if model is None else model
        self.explore, self.learns, self.seed = explore, learns, seed

    def rank(self, request):
        answer = rank(self.model, request, self.explore, self.seed)
        return answer["items"], answer["propensities"]

    def learn(self, outcomes):
        if self.learns:
            learn(self.model, *settled(self.model.metadata, outcomes))


@dataclass
class Log:
    requests: list
    impressions: list
    clicks: list
    expected: list  # Clicks on each page as it was shown,
    best: list  # and in the best order.

    @property
    def regret(self):
        return sum(self.best) - sum(self.expected)


def play(world, ranker, requests, learn_every=20):
    """As on Kafka, a click is known when it comes, and the lack of one at the deadline."""
    log, waiting = Log([], [], [], [], []), []
    for now in range(requests):
        request, rates, luck, delays = world.next_request(now)
        ids, propensities = ranker.rank(request)
        places = {item["item_id"]: at for at, item in enumerate(request.items)}
        page = [places[item] for item in ids[: world.slots]]
        chances = rates[page] * world.examination
        for slot, at in enumerate(page):
            id_, is_clicked = len(log.impressions), luck[slot] < chances[slot]
            log.impressions.append(
                Impression(id_, request.user, request.items[at], now, slot + 1, propensities[slot])
            )
            log.clicks += [Click(id_)] * int(is_clicked)
            is_in_time = is_clicked and delays[slot] < world.deadline
            due = now + (delays[slot] if is_in_time else world.deadline)
            heapq.heappush(waiting, (due, id_, (now, log.impressions[-1], int(is_in_time))))
        log.requests.append(request)
        log.expected.append(chances.sum())
        log.best.append(np.sort(rates)[::-1][: world.slots] @ world.examination)
        known = []
        while now % learn_every == 0 and waiting and waiting[0][0] <= now:
            known.append(heapq.heappop(waiting)[2])
        if known:
            ranker.learn(known)
    return log
