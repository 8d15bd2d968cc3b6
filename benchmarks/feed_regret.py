"""The feed ranker's regret beside Vowpal Wabbit's contextual bandit, in tools/feed_simulator.py.

python benchmarks/feed_regret.py [--requests 30000] [--seeds 1 2]

Regret is the expected clicks lost against the best order. With one slot, the two get exactly the
same kind of feedback. With five, VW fills the page in its own order and learns from every slot.
"""

import argparse
import random
import sys
from pathlib import Path

import numpy as np
import vowpalwabbit

sys.path.append(str(Path(__file__).parents[1] / "tools"))
from feed_simulator import Ranker, World, play

from nbstream_feed.late_clicks import settled

EPSILONS = 0.01, 0.02, 0.05, 0.1, 0.2


class Shuffler:
    def __init__(self) -> None:
        self._luck = random.Random(0)

    def rank(self, request):
        ids = [item["item_id"] for item in request.items]
        return self._luck.sample(ids, len(ids)), [1 / len(ids)] * len(ids)

    def learn(self, outcomes) -> None:
        pass


class Bandit:
    def __init__(self, epsilon: float, options: str) -> None:
        arguments = f"--cb_explore_adf --epsilon {epsilon} -q ug --quiet {options}"
        self._vw, self._luck, self._asked = vowpalwabbit.Workspace(arguments), random.Random(0), {}
        self._held = {}  # Holding clicks back helps VW too.

    @staticmethod
    def _lines(request, position: int) -> list[str]:
        actions = (f"|i {item['item_id']} |g {item['genres']}" for item in request.items)
        return [f"shared |u {request.user['user_id']} |p {position}", *actions]

    def rank(self, request):
        self._asked[request.id] = request
        examples = self._vw.parse(self._lines(request, 1))
        self._vw.predict(examples)
        chances = examples[0].get_action_scores()
        order = np.argsort([each.get_partial_prediction() for each in examples[1:]]).tolist()
        self._vw.finish_example(examples)
        (first,) = self._luck.choices(range(len(order)), chances)
        order = [first, *(at for at in order if at != first)]
        return [request.items[at]["item_id"] for at in order], [chances[first], *[1] * len(order)]

    def learn(self, outcomes) -> None:
        for shown, click in zip(*settled(self._held, outcomes), strict=True):
            request = self._asked[shown.request]
            lines, at = self._lines(request, shown.position), request.items.index(shown.item) + 1
            lines[at] = f"0:{-click}:{shown.propensity} {lines[at]}"
            self._vw.learn(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=30_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--slots", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--vw", default="", help='More options for VW, such as "-l 0.1".')
    given = parser.parse_args()
    rivals = {"nbstream-feed": Ranker, "A random order": Shuffler} | {
        f"VW, epsilon {epsilon}": lambda epsilon=epsilon: Bandit(epsilon, given.vw)
        for epsilon in EPSILONS
    }
    for slots in given.slots:
        print(f"\n{f'Pages of {slots}':<24}{'regret':>8}{'ours ÷':>8}")
        regrets = []
        for name, ranker in rivals.items():
            worlds = (World(seed, slots=slots) for seed in given.seeds)
            regrets.append(
                np.mean([play(each, ranker(), given.requests).regret for each in worlds])
            )
            print(f"{name:<24}{regrets[-1]:>8,.0f}{regrets[0] / regrets[-1]:>8.2f}", flush=True)
