"""The paragraph that says how a table's figures came about, fit to go in a paper."""

from collections.abc import Iterable, Iterator, Sequence

from search.comparison.outcome import Tested
from search.comparison.plan import Plan
from search.comparison.scores import LEVEL, corrected_p_values
from search.config.budget import time_limit
from search.config.search_config import SearchConfig
from trainables.evaluation.users import user_count

_SPLITS = {
    "random": "at random",
    "user": "at random within each user",
    "time": "by time",
    "latest": "by time within each user",
    "leave-one-out": "by leaving out one pair a user for validation and one for test",
}


def protocol(plan: Plan, results: Sequence[Tested]) -> str:
    by_data = {cell.data: cell.config for cell in plan.cells}
    return " ".join(
        [
            *_search(plan, results),
            *(_data(name, config) for name, config in by_data.items()),
            *_test(plan, results),
            *_significance(plan, results),
            *_gaps(plan, results),
        ]
    )


def _search(plan: Plan, results: Sequence[Tested]) -> Iterator[str]:
    options, config = plan.options, plan.cells[0].config
    trials = options.get("trials")
    limits = [f"{trials:,} configuration{'s' * (trials > 1)}"] if trials else []
    if "time" in options or not limits:
        limits.append(f"{time_limit(options):,g} s")
    first = ", whichever ended first" * (len(limits) > 1)
    yield (
        f"Each model was tuned with graphtune on each data set for {' or '.join(limits)}{first}, "
        f"to maximise validation {config.metric}."
    )
    specs = {cell.model: cell.config.models[cell.model] for cell in plan.cells}
    if not options.get("presets", True):
        yield "No model started from presets."
    elif ahead := [name for name, spec in specs.items() if spec.kind.Params.presets]:
        yield (
            f"For {_listed(ahead)} the search could start from presets: configurations that were "
            "chosen beforehand on public data sets, which may include these."
        )
    spent = (one for one in results if one.trials >= specs[one.cell.model].space.size)
    if finite := list(dict.fromkeys(one.cell.model for one in spent)):
        yield f"For {_listed(finite)} it ended once every configuration had been tried."
    if fixed := [f"{name}={value}" for name, value in options["set"].items()]:
        yield f"These parameters were fixed: {', '.join(fixed)}."


def _data(name: str, config: SearchConfig) -> str:
    dataset, source = config.dataset, config.source
    parts = dataset.training.train, dataset.training.valid.pairs, dataset.test.pairs
    how = f"was split {_SPLITS[source.split or 'random']} (split seed {source.split_seed}) into"
    if dataset.given:
        how = f"has its given split{', with validation drawn from train' * dataset.carved}:"
    sentence = f"The {'synthetic ' * source.synthetic}data set {name} {how} "
    sentence += "{:,} training, {:,} validation and {:,} test pairs".format(*map(len, parts))
    if config.valid_users:
        users = user_count(dataset.training.valid)
        sentence += f"; validation scored a fixed {config.valid_users:,} of its {users:,} users"
    return (
        sentence + "; the tested models were trained on train and validation" * config.refit + "."
    )


def _test(plan: Plan, results: Sequence[Tested]) -> Iterator[str]:
    seeds = f"{plan.seeds} seeds" if plan.seeds > 1 else "one seed"
    yield (
        f"Each model's best configuration on validation was trained on {seeds}, for the number of "
        "epochs that was best on the first, and each of those models was tested at every metric."
    )
    config = plan.cells[0].config
    if config.task == "recommend":
        cold = "counts as a miss" if config.source.cold_users == "miss" else "gets a popular list"
        yield (
            "The test ranks all known items for every user, without those that the user has in "
            f"train or validation; a user who is not in training {cold}."
        )
    if plan.seeds > 1:
        yield "The figures are means and sample standard deviations over the seeds."
    once = (one.cell.model for one in results if one.winner and not one.winner.seeded)
    if plan.seeds > 1 and (names := list(dict.fromkeys(once))):
        yield f"Training-free models ({', '.join(names)}) do not depend on the seed, and ran once."


def _significance(plan: Plan, results: Sequence[Tested]) -> Iterator[str]:
    yield "The best mean of each column is in bold."
    if count := len(corrected_p_values(results)):
        units = "users" if plan.cells[0].config.task == "recommend" else "edges"
        seeds = (
            "adds the variance between seeds" if plan.seeds > 1 else "leaves out the seed's luck"
        )
        yield (
            f"A dagger marks a model that is significantly behind it, by a two-sided t-test that "
            f"is paired over the test {units} and {seeds}, at the {LEVEL:.0%} level after Holm's "
            f"correction for all {count} pairwise comparisons in the table."
        )


def _gaps(plan: Plan, results: Sequence[Tested]) -> Iterator[str]:
    if (looks := max(one.looks for one in results)) > 1:
        yield f"Searches were extended after a test, and up to {looks} winners of one were tested."
    for one in results:
        name = f"{one.cell.model} on {one.cell.data}"
        if not one.winner:
            yield f"There is no result for {name}: {one.failure}."
        elif one.winner.seeded and len(one.finals) < plan.seeds:
            yield f"A rerun of {name} failed, so it has only {len(one.finals)} of the seeds."


def _listed(names: Iterable[str]) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last
