"""What a reader must know before any comparison: that the scores may mean little."""

from collections.abc import Iterator, Mapping

from search.config.search_config import SearchConfig
from search.results.summary_types import Summary, mean_test
from search.selection.significance import sign
from trainables.data.build import SIDES_IGNORED
from trainables.evaluation.metrics import Metric

# Validation and test disagree if they are so many standard errors apart, and the lower one keeps
# under this share of the higher one's rise above guessing.
_ERRORS, _KEPT_SHARE = 4, 2 / 3


def at_chance(summary: Summary) -> bool:
    return sign(summary["confirmation"]["chance"]) < 1


def alarms(summary: Summary, config: SearchConfig) -> Iterator[str]:
    yield from _cold_test(summary["data"]["cold_test"], config)
    if SIDES_IGNORED in config.dataset.survey.notes:
        yield (
            "The graph seems to have two sides and was read as one, so a model can score well just "
            "by telling the sides apart. Search again with --bipartite, and a new --out."
        )
    if at_chance(summary):
        yield _chance(summary)
    yield from _disagreement(summary, config)


def _chance(summary: Summary) -> str:
    found = summary["confirmation"]
    assert found["chance"] is not None
    return (
        f"The winner is no better than chance, as far as this test part can tell (test "
        f"{summary['metric']} {mean_test(found):.4f}, where guessing gets "
        f"{found['chance']['score']:.4f}). Either the data is too little or has no pattern, or the "
        "model did not learn: see what python -m search.data makes of the file."
    )


def _cold_test(cold: Mapping[str, float], config: SearchConfig) -> Iterator[str]:
    if cold["pairs"] <= 0.5 or (config.source.cold_users == "fallback" and cold["users"] < 1):
        return
    if config.task == "link":
        fact = f"{cold['pairs']:.0%} of its edges touch a node with no earlier edge and no features"
    elif cold["users"] == 1:
        fact = "no test user has a history, so every test score is 0"
        if config.source.cold_users == "fallback":
            fact = "no test user has a history, so all models score as the fallback list does"
    else:
        fact = (
            f"{cold['pairs']:.0%} of its pairs have a user or an item with no training pair, and "
            "count as misses"
        )
    if config.dataset.given:
        remedy = "Check that the train and test files write their ids alike"
    elif config.source.split == "time" and (cold["users"] > 0.25 or config.task == "link"):
        remedy = "Hold out everyone's latest pairs instead, with --split latest and a new --out"
    else:
        more = max(2, config.source.k_core + 1)
        remedy = f"Leave out the rarest ids with --k-core {more}, and a new --out"
    yield f"Most of the test part is cold: {fact}. {remedy}."


def _disagreement(summary: Summary, config: SearchConfig) -> Iterator[str]:
    """By a metric that does not grow with the size of the part."""
    link = config.task == "link"
    name, floor = (
        ("auc", 0.5) if link else (f"recall@{Metric.parse(config.task, config.metric).k}", 0)
    )
    scores = summary["valid"][name], summary["test"][name]
    # No score between 0 and 1 varies more than a coin with that mean.
    mean, sizes = sum(scores) / 2, summary["data"]["held_out"]
    error = (mean * (1 - mean) * sum(1 / size for size in sizes)) ** 0.5
    low, high = sorted(scores)
    if high - low > _ERRORS * error and low - floor < _KEPT_SHARE * (high - floor):
        remedy = "Check how the given files were split"
        if not config.dataset.given:
            others = {"time": "latest", "latest": "user", "leave-one-out": "user"}
            other = others.get(config.source.split or "")
            flags = f"--split {other}" if other else f"--split-seed {config.source.split_seed + 1}"
            remedy = f"See whether that holds with {flags}, and a new --out"
        yield (
            f"Validation and test disagree by far more than noise ({name} {scores[0]:.4f} against "
            f"{scores[1]:.4f}), so the winner was chosen on data unlike its test. {remedy}."
        )
