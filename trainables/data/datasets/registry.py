"""The public data sets that are known by name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trainables.data.dataset import Task

_PLANETOID = (
    "https://raw.githubusercontent.com/kimiyoung/planetoid/"
    "af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/"
)
_LIGHTGCN = "https://raw.githubusercontent.com/gusye1234/LightGCN-PyTorch/master/data/"


@dataclass(frozen=True, kw_only=True)
class Public:
    task: "Task"
    # A folder that holds the files, or a zip archive with them in a folder of its own name.
    url: str
    sha256: dict[str, str]
    min_rating: float | None = None
    # The files are a given split, with a user and then their items on each line. Their hashes are
    # taken with the lines and each line's items sorted as text.
    lists: bool = False


PUBLIC = {
    "movielens-small": Public(
        task="recommend",
        url="https://files.grouplens.org/datasets/movielens/ml-latest-small.zip",
        sha256={"ratings.csv": "aa289ca83157595d0df6aea1be6a4ded676ddc4385472e8313a8ed9805352646"},
        min_rating=4,
    ),
    "gowalla": Public(
        task="recommend",
        url=f"{_LIGHTGCN}gowalla/",
        sha256={
            "train.txt": "7f96b22f2fe32edcbf13358521c1488d492cdf153ee8fde9e65c90199617e771",
            "test.txt": "b6adfafa340223d0ca1dd9e9af8c94b154aff1d7dcbc5d891d0b0026f591cc4e",
        },
        lists=True,
    ),
    "yelp2018": Public(
        task="recommend",
        url=f"{_LIGHTGCN}yelp2018/",
        sha256={
            "train.txt": "429b91a1a56919c0b343a92162e76f3b4b7f15c12d0e352058230afb20f52cd4",
            "test.txt": "dfe2012f84435e0a49dad80becd0348168f14578c52fa86e0d6c46c5768e93d1",
        },
        lists=True,
    ),
    "citeseer": Public(
        task="link",
        url=_PLANETOID,
        sha256={
            "ind.citeseer.allx": "2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668",
            "ind.citeseer.tx": "539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21",
            "ind.citeseer.graph": "d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7",
            "ind.citeseer.test.index": "2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4",
        },
    ),
    "cora": Public(
        task="link",
        url=_PLANETOID,
        sha256={
            "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
            "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
            "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
            "ind.cora.test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
        },
    ),
}
