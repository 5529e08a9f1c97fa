"""A comparison on Ray, which is killed half-way."""

import csv

from tests.launching import Launch, retrain


def test_a_killed_comparison_goes_on(tmp_path):
    """With one seed, two cores test both searches at once."""
    line = "--model mf,itemknn --data sample --trials 3 --seeds 1 --set epochs=3 --out out"
    first = Launch(tmp_path, "-m", "search.compare", *line.split())
    first.wait_until(lambda: "Search 2 of 2" in first.err or first.process.poll() is not None)
    first.kill_all()
    second = Launch(tmp_path, "-m", "search.compare", "--out", "out").finish()
    assert "Searching mf" not in second.err and "Searching itemknn" in second.err
    with (tmp_path / "out" / "table.csv").open() as file:
        mf, _, itemknn, _ = csv.DictReader(file)
    assert [(row["trials"], row["seeds"]) for row in (mf, itemknn)] == [("3", "1")] * 2
    alone = retrain(tmp_path, "out/searches/sample/mf/best.yaml")["test"]["recall@20"]
    assert float(mf["mean"]) == alone
    second.wait_until(lambda: not second.processes())
