"""Measures `score`.

python benchmarks/scoring.py same              # the figures by group, against Fairlearn's
python benchmarks/scoring.py coverage [RUNS]   # how often intervals hold, and how often equal groups "differ"
python benchmarks/scoring.py tariff [RUNS]     # how often a tariff's intervals hold the true factors
python benchmarks/scoring.py large FOLDER      # a million rows

The first needs Fairlearn, which harness does not depend on.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import harness

SHARES = [0.4, 0.25, 0.15, 0.1, 0.06, 0.04]  # Of six groups.
DESIGNS = {  # The flags, and the rows for each person.
    "plain": ({}, 1),
    "weights": ({"weight": "w"}, 1),
    "groups": ({"group": "person"}, 4),
    "both": ({"weight": "w", "group": "person"}, 4),
    "few groups": ({"group": "person"}, 50),
}
RATES = ["selection_rate", "false_positive_rate", "false_negative_rate"]


def audited(rows, seed, shift=0.0, per_person=1):
    """A person's rows share most of their risk. Each group's risk is `shift` above the last one's."""
    random, person = np.random.default_rng(seed), np.arange(rows) // per_person
    group, own, luck = (random.choice(6, rows, p=SHARES)[person], *random.normal(size=(2, rows))[:, person])
    signal = own + 0.5 * random.normal(size=rows) + shift * group - 0.5
    table = pd.DataFrame(
        {"person": person, "race": np.array([*"abcdef"])[group], "w": random.gamma(2, size=rows)}
    )
    table["y"] = (signal + luck + random.normal(size=rows) > 0).astype(int)
    table["amount"] = np.exp(0.3 * (signal + luck + random.normal(size=rows)))
    return table.assign(
        p=expit(1.2 * signal), rival=expit(signal + random.normal(size=rows)), mean=1.1 * np.exp(0.3 * signal)
    )


def same():
    from fairlearn import metrics

    gaps = []
    for seed in range(20):
        table, is_weighted = audited(1_000, seed, 0.2), seed % 2
        found = harness.score(
            table, "y", "p", threshold=0.4, protected="race", weight="w" if is_weighted else None
        )
        weights = {name: {"sample_weight": table.w} for name in RATES} if is_weighted else None
        theirs = metrics.MetricFrame(
            metrics={name: getattr(metrics, name) for name in RATES},
            y_true=table.y,
            y_pred=(table.p >= 0.4).astype(int),
            sensitive_features=table.race,
            sample_params=weights,
        ).by_group
        ours = pd.DataFrame(found["predictions"]["p"]["groups"]).set_index("value")[RATES]
        gaps.append((ours - theirs).abs().max(axis=None))
    print(f"The largest difference from Fairlearn's rates is {max(gaps):.1e}.")


def figures(table, design):
    """Return (figure, low, high) by name, and whether each of the two pages claims that groups differ."""
    asked = {"protected": "race", "reference": "race=a", **design}
    table = table[["y", "amount", "p", "rival", "mean", "race", *design.values()]]
    classes = harness.score(table.drop(columns=["amount", "mean"]), "y", ["p", "rival"], **asked)[
        "predictions"
    ]
    numbers = harness.score(table.drop(columns=["y", "p", "rival"]), "amount", "mean", **asked)[
        "predictions"
    ]["mean"]
    accuracy = harness.score(table[["y", "p", *design.values()]], "y", "p", metric="accuracy", **design)[
        "predictions"
    ]["p"]
    found = {
        (f"score: {name}", name): [each[key] for key in ("score", "low", "high")]
        for name, each in {"auc": classes["p"], "rmse": numbers, "accuracy": accuracy}.items()
    }
    found["paired differences", "auc"] = list(classes["rival"]["against_best"].values())
    for lines, names in ((classes["p"]["groups"], RATES), (numbers["groups"], ["mean_predicted", "error"])):
        for line, name, kind in (
            (a, b, c) for a in lines[1:] for b in names for c in ("difference", "ratio")
        ):
            found[f"{kind}s of groups", name + line["value"]] = [
                line[f"{name}_{kind}{end}"] for end in ("", "_low", "_high")
            ]
    claims = [
        any(line["differs"] for each in page for line in each["groups"])
        for page in (classes.values(), [numbers])
    ]
    return pd.DataFrame(found, ["figure", "low", "high"], dtype=float).T, claims


def coverage(runs=300, *names):
    """The true figures are those of a million rows."""
    true, results = figures(audited(1_000_000, 0, 0.2), {})[0].figure, {}
    for name, (design, per_person) in DESIGNS.items():
        if names and name not in names:
            continue
        held, claims = [], []
        for seed in range(1, int(runs) + 1):
            rows = (500, 2_000)[seed % 2] * (1 + (per_person > 1))
            found = figures(audited(rows, seed, 0.2, per_person), design)[0].dropna(subset="low")
            held.append(true[found.index].between(found.low, found.high.fillna(np.inf)))
            claims.append(figures(audited(rows, 10_000 + seed, 0, per_person), design)[1])
        results[name] = pd.concat(held).groupby(level=0).mean()
        results[name]["claims: classes"], results[name]["claims: numbers"] = np.mean(claims, axis=0)
        print(name, results[name].round(3), sep="\n", flush=True)


def tariff(runs=60):
    from harness import executors
    from tests.support import Inline

    executors.start = lambda *_: Inline()  # Starting workers would take most of the time.
    held, true = [], {"area": np.array([1, 1.3, 0.7, 2, 1, 1]), "cover": np.array([1, 1.1, 1.2, 1.6])}
    for seed in range(int(runs)):
        random, rows, model = (
            np.random.default_rng(seed),
            (3_000, 10_000)[seed % 2],
            ("glm", "additive")[seed // 2 % 2],
        )
        area, cover, years = (
            random.choice(6, rows, p=SHARES),
            random.integers(4, size=rows),
            random.uniform(0.1, 1, rows),
        )
        claims = random.poisson(
            0.2 * years * true["area"][area] * true["cover"][cover] * random.gamma(2, 0.5, rows)
        )
        table = pd.DataFrame(
            {
                "area": [f"a{n}" for n in area],
                "cover": [f"c{n}" for n in cover],
                "years": years,
                "claims": claims,
            }
        )
        with tempfile.TemporaryDirectory() as out:
            harness.compare(table, "claims", exposure="years", readable=True, models=model, trials=4, out=out)
            lines = pd.read_csv(Path(out, "tariff.csv")).query("exposure > 0")
        for name, own in lines[lines.column.isin([*true])].groupby("column"):
            factors = true[name][own.band.str[1:].astype(int)]
            factors = factors / factors[own.exposure.argmax()]
            held += [
                (model, each) for each in ((own.low <= factors) & (factors <= own.high))[own.low.notna()]
            ]
    print(pd.DataFrame(held, columns=["model", "held"]).groupby("model").held.agg(["mean", "size"]))


def large(folder):
    from measure import harness as command

    table, random = audited(1_000_000, 0, 0.2, 4), np.random.default_rng(1)
    table["sex"], table["decile"] = random.choice(["f", "m"], len(table)), np.ceil(10 * table.rival)
    table = table.assign(**{f"x{number}": random.normal(size=len(table)).round(3) for number in range(10)})
    table.to_csv(file := Path(folder, "audited.csv"), index=False)
    del table
    flags = [
        "--predictions",
        "p,rival,decile",
        "--threshold",
        "decile=5",
        "--protected",
        "race,sex",
        "--weight",
        "w",
        "--group",
        "person",
    ]
    print(command("score", file, "--target", "y", *flags, "--to", Path(folder, "audit")))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {each.__name__: each for each in (same, coverage, tariff, large)}[sys.argv[1]](*sys.argv[2:])
