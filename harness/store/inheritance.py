"""What a refit takes over from the run whose models it trains again."""

from pydantic import BaseModel

from harness.spaces.syntax import Config


class Member(BaseModel):
    number: int  # Of its trial in the earlier run.
    config: Config
    rounds: int | None  # Where early stopping ended.
    weight: float  # In the recommended model. It is 0 for a user's own model that only stands beside it.


class Inheritance(BaseModel):
    model: str  # The earlier run's name for what is refitted.
    members: dict[str, list[Member]]  # By family. A member's place is its trial's number.
    rows: int  # Of the earlier table.
    search_seconds: float | None  # The --time of the search. A refit aims at a part of it.
    folds: int | None  # How many fit in that time.
    shared: float = 0.0  # The share of this table's rows that the earlier one had too.
    # By row of the leaderboard, how much too good those rows make its score, since it was chosen on them.
    optimism: dict[str, float] = {}

    @property
    def weights(self) -> dict[str, float]:
        """By trial key."""
        members = (
            (f"{name}#{n}", each) for name in self.members for n, each in enumerate(self.members[name])
        )
        return {key: member.weight for key, member in members if member.weight}
