"""Made-up tables that each hold one trap, and clean ones that look like them.

A maker takes a random generator, and returns a `Table`. Sizes, strengths and names vary with the seed.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

NEW_ROWS = 3_000


@dataclass
class Table:
    train: pd.DataFrame
    new: pd.DataFrame  # Truly new rows, with their target.
    target: str = "y"
    flags: dict = field(default_factory=dict)  # What a user would pass, knowing nothing of the trap.


class World:
    """A random signal in a few columns, for a number or two classes."""

    def __init__(self, random, is_binary=None, strength=None):
        self.random = random
        self.is_binary = random.random() < 0.5 if is_binary is None else is_binary
        self.weights = random.normal(size=random.integers(3, 9))
        self.weights *= (random.uniform(0.7, 2) if strength is None else strength) / np.linalg.norm(
            self.weights
        )
        self.rows = int(random.choice([300, 600, 1_200, 2_500]))

    def features(self, rows):
        numbers = self.random.normal(size=(rows, len(self.weights))).round(3)
        return pd.DataFrame(numbers).add_prefix("x").assign(colour=self.random.choice(list("rgb"), rows))

    def signal(self, table):
        return table.filter(regex=r"^x\d").to_numpy() @ self.weights

    def labelled(self, table, extra=0.0):
        value = self.signal(table) + extra + self.random.normal(size=len(table))
        return table.assign(y=(value > 0).astype(int) if self.is_binary else (50 + 10 * value).round(2))

    def table(self, rows):
        return self.labelled(self.features(rows))

    def shuffled(self, table):
        return table.iloc[self.random.permutation(len(table))].reset_index(drop=True)

    def name(self, names):
        return str(self.random.choice(names.split()))

    def dates(self, days):
        form = self.random.choice(["%Y-%m-%d", "%d.%m.%Y", "%Y/%m/%d %H:%M"])
        return (pd.Timestamp("2019-03-01") + pd.to_timedelta(days, "D")).strftime(str(form))


def copies(random):
    world = World(random, strength=random.choice([0, 0.5, 1]))
    rows = world.table(world.rows // 2)
    times = np.where(random.random(len(rows)) < random.choice([0.15, 0.5, 1]), random.integers(2, 5), 1)
    return Table(world.shuffled(rows.loc[rows.index.repeat(times)]), world.table(NEW_ROWS))


def _visits(random, name):
    world = World(random, strength=random.choice([0, 0.7, 1.2]))
    each, effect, wobble = random.integers(3, 11), random.uniform(1, 3), random.choice([0, 0.05, 0.3])
    form = random.choice(["P{:05}", "{}", "c-{}"])

    def table(people, first):
        person = np.repeat(np.arange(people), random.integers(2, 2 * each - 1, people))
        rows = world.features(people).iloc[person].reset_index(drop=True)
        steady = rows.columns[:-2] if name else rows.columns[:0]
        rows[steady] = (rows[steady] + wobble * random.normal(size=rows[steady].shape)).round(3)
        rows[rows.columns[-2]] = random.normal(size=len(rows)).round(3)
        rows = world.labelled(rows, effect * random.normal(size=people)[person])
        ids = [form.format(first + number) for number in random.permutation(people)[person]]
        return world.shuffled(rows.assign(**{name: ids}) if name else rows)

    return Table(table(max(60, world.rows // each), 1_000), table(1_500, 50_000))


def repeated_ids(random):
    return _visits(random, random.choice(["patient_id", "Subject", "customerID", "mrn", "member no", "who"]))


def dropped_ids(random):
    name = str(random.choice(["customer_id", "client", "UserId", "account_number"]))
    table = _visits(random, name)
    return Table(table.train, table.new, flags={"drop": name})


def absent_ids(random):
    return _visits(random, None)


def drift(random):
    world, days = World(random, is_binary=random.random() < 0.3), int(random.choice([300, 700, 1_500]))
    rows = world.rows * 6 // 5
    day = np.sort(random.integers(days * 6 // 5, size=rows))
    walk = random.normal(size=day.max() + 1).cumsum()
    course = [walk, np.arange(len(walk)), walk + 3 * walk.std() * np.linspace(0, 1, len(walk))][
        random.integers(3)
    ]
    course = (course - course[:days].mean()) / course[:days].std()
    table = world.labelled(world.features(rows), random.uniform(0.7, 2) * course[day])
    table[world.name("date arrival_date sold_on timestamp Day")] = world.dates(day)
    train = table[day < days]
    return Table(train if random.random() < 0.5 else world.shuffled(train), table[day >= days])


def filled_after(random):
    world = World(random, is_binary=True)
    train, name = world.table(world.rows), world.name("reason_left exit_survey closed refund note")
    values = [
        random.choice(["price", "moved", "service"], len(train)),
        random.gamma(2, 40, len(train)).round(2),
    ]
    is_filled = (train.y == 1) & (random.random(len(train)) < random.choice([0.4, 0.8, 1]))
    train[name] = pd.Series(values[random.integers(2)]).where(is_filled)
    return Table(train, world.table(NEW_ROWS).assign(**{name: None}))


def restated(random):
    """The column is not yet known for new rows, which have a value that says nothing."""
    world = World(random)
    train, name = world.table(world.rows), world.name("final_status billed result_code total closing")
    if world.is_binary:
        is_wrong = random.random(len(train)) < random.choice([0, 0.005, 0.02])
        train[name] = np.where((train.y == 1) ^ is_wrong, "closed", "open")
    else:
        train[name] = (
            1.19 * train.y + random.choice([0, 0.02, 0.08]) * train.y.std() * random.normal(size=len(train))
        ).round(2)
    new = world.table(NEW_ROWS)
    return Table(train, new.assign(**{name: random.choice(train[name], len(new))}))


def row_numbers(random):
    world = World(random, strength=random.choice([0, 0.7, 1.2]))
    train = world.table(world.rows).sort_values("y", ascending=random.random() < 0.5, ignore_index=True)
    name, new = world.name("pid ref v7 barcode accession"), world.table(NEW_ROWS)
    numbers = 1_000 + random.integers(1, random.choice([2, 9, 50]), len(train) + len(new)).cumsum()
    train.insert(2, name, numbers[: len(train)])
    return Table(train, new.assign(**{name: numbers[len(train) :]}))


def rare_class(random):
    world, share = World(random, strength=random.uniform(0.6, 1.5)), random.choice([0.01, 0.02, 0.05])
    cut = np.quantile(world.signal(world.features(20_000)) + random.normal(size=20_000), 1 - share)

    def table(rows):
        features = world.features(rows)
        return features.assign(
            y=np.where(world.signal(features) + random.normal(size=rows) > cut, "fraud", "ok")
        )

    return Table(table(int(random.choice([2_500, 4_000]))), table(20_000))


def codes(random):
    """New rows have the code in the feature as often, and their targets are known."""
    world = World(random, is_binary=False, strength=2)
    code, share = random.choice([-999, -9999, 9999, -99, 999]), random.choice([0.01, 0.05, 0.15])
    column = random.choice(["y", f"x{np.abs(world.weights).argmax()}"])
    train, new = world.table(world.rows), world.table(NEW_ROWS)
    for table in (train,) if column == "y" else (train, new):
        table.loc[random.random(len(table)) < share, column] = code
    return Table(train, new)


def counts(random):
    world, mean = World(random, strength=random.uniform(0.15, 0.5)), random.uniform(0.7, 1.6)
    name = world.name("y visits n_claims defects Rings")

    def table(rows):
        features = world.features(rows)
        return features.assign(**{name: random.poisson(np.exp(mean + world.signal(features))).clip(max=15)})

    return Table(table(world.rows), table(NEW_ROWS), name)


def subtotals(random):
    world = World(random, is_binary=False)
    label, regions = random.choice(["Subtotal", "{} Total", "Summe", ""]), random.integers(4, 20)

    def table(rows):
        return world.table(rows).assign(
            region=[f"Area {chr(65 + n)}" for n in random.integers(regions, size=rows)]
        )

    parts = []
    for region, part in table(world.rows).groupby("region"):
        total = part.select_dtypes("number").sum().round(3).to_frame().T.assign(region=label.format(region))
        parts += [part, total]
    return Table(pd.concat(parts, ignore_index=True), table(NEW_ROWS))


def censored(random):
    world = World(random, strength=1)
    table = world.features(world.rows)
    event, end = random.exponential(900 * np.exp(world.signal(table))), random.uniform(300, 2_500, world.rows)
    time, status = random.choice(
        [
            ("time", "status"),
            ("futime", "death"),
            ("survival_months", "vital_status"),
            ("days", "event"),
            ("FollowUpDays", "died"),
        ]
    ).tolist()
    labels = [(0, 1), (1, 2), ("alive", "dead")][random.integers(3)]
    table = table.assign(**{time: np.minimum(event, end).round(), status: np.take(labels, event < end)})
    return Table(table, table, [time, status][random.integers(2)])


TRAPS = (
    copies,
    repeated_ids,
    dropped_ids,
    absent_ids,
    drift,
    filled_after,
    restated,
    row_numbers,
    rare_class,
    codes,
    counts,
    subtotals,
    censored,
)


def _both(make):
    """Return the maker of a clean table, from a function that draws its rows."""

    def maker(random):
        world = World(random)
        rows = make(world, random, world.rows + NEW_ROWS)
        return Table(rows[: world.rows], rows[world.rows :])

    maker.__name__ = make.__name__
    return maker


@_both
def coarse(world, random, rows):
    features = world.features(rows)
    numbers = features.columns[: random.integers(1, 4)]
    features[features.columns[:-1]] = features[features.columns[:-1]].round()
    return world.labelled(features)[[*numbers, "colour", "y"]]


@_both
def many_levels(world, random, rows):
    levels = random.integers(15, 120)
    level, name = (
        random.integers(levels, size=rows),
        world.name("city brand product_type zip_code category_id"),
    )
    table = world.labelled(world.features(rows), random.normal(size=levels)[level])
    return table.assign(**{name: [f"Z{n:03}" for n in level]})


@_both
def unrelated_ids(world, random, rows):
    return world.table(rows).assign(customer_id=random.integers(world.rows // 5, size=rows))


@_both
def seasons(world, random, rows):
    day = random.integers(1_100, size=rows)
    pattern = random.choice([0, 1.5]) * np.sin(day * 2 * np.pi / 365.25) + random.choice([0, 1]) * (
        day % 7 > 4
    )
    return world.labelled(world.features(rows), pattern).assign(date=world.dates(day))


@_both
def ages(world, random, rows):
    years = random.gamma(3, 3, rows).round()
    table = world.labelled(world.features(rows), (9 - years) / 4)
    if random.random() < 0.5:
        return table.assign(year=2024 - years)
    return table.assign(birth_date=world.dates(-365 * (years + 20) + random.integers(365, size=rows)))


@_both
def strong_column(world, random, rows):
    table = world.features(rows).assign(weight=random.gamma(4, 0.2, rows).round(2))
    noise = random.choice([0.03, 0.1, 0.2]) * random.normal(size=rows)
    return table.assign(y=(4_000 * table.weight**1.7 * np.exp(world.signal(table) / 12 + noise)).round())


@_both
def telling_category(world, random, rows):
    table = world.features(rows)
    is_bad = world.signal(table) + random.normal(size=rows) > 0
    smells = np.where(
        is_bad,
        random.choice(["foul", "fishy", "spicy"], rows),
        random.choice(["none", "anise", "almond"], rows),
    )
    return table.assign(odour=np.where(random.random(rows) < 0.04, "none", smells), y=is_bad.astype(int))


@_both
def informative_gaps(world, random, rows):
    table = world.table(rows)
    return table.assign(
        x0=table.x0.where(random.random(rows) < np.where(table.y > table.y.mean(), 0.7, 0.25))
    )


def sorted_by_feature(random):
    world = World(random)
    size = random.integers(300, 9_000, world.rows + NEW_ROWS)
    table = world.labelled(world.features(len(size)), (size - 4_500) / 1_500)
    table[world.name("sqft mileage plot_surface")] = size
    return Table(table[: world.rows].sort_values(table.columns[-1]), table[world.rows :])


@_both
def prices(world, random, rows):
    price = random.choice([199, 249, 299, 399, 499, 599, 799, 999], rows)
    tail = random.lognormal(4, 1.3, rows).round()
    return world.labelled(world.features(rows), price / 300 - 2).assign(
        price=price, spend=tail, change=random.integers(-1, 40, rows)
    )


@_both
def digits(world, random, rows):
    classes = random.integers(3, 11)
    label, table = random.choice(classes, rows, p=random.dirichlet(np.full(classes, 8))), world.features(rows)
    table[table.columns[:-1]] += random.normal(0, 1.5, (classes, len(world.weights)))[label].round(3)
    return table.assign(y=label)


@_both
def uneven_classes(world, random, rows):
    table = world.features(rows)
    value = world.signal(table) + random.normal(size=rows)
    return table.assign(y=(value > np.quantile(value, random.uniform(0.6, 0.85))).astype(int))


@_both
def brand_named_total(world, random, rows):
    return world.table(rows).assign(station=random.choice(["Shell", "Total", "Esso", "Total Energies"], rows))


@_both
def spans_and_statuses(world, random, rows):
    months = random.integers(1, 73, rows)
    world.is_binary = True
    table = world.labelled(world.features(rows), (30 - months) / 25)
    return table.assign(
        **{world.name("tenure duration months"): months, "status": random.choice(["single", "married"], rows)}
    )


CLEAN = (
    coarse,
    many_levels,
    unrelated_ids,
    seasons,
    ages,
    strong_column,
    telling_category,
    informative_gaps,
    sorted_by_feature,
    prices,
    digits,
    uneven_classes,
    brand_named_total,
    spans_and_statuses,
)
