"""The schema of Kaggle's Titanic files, and the columns derived from them row by row."""

import pandas as pd
import pandera.pandas as pa

SCHEMA = pa.DataFrameSchema(
    {
        "PassengerId": pa.Column(int, pa.Check.ge(1, error="1 or more"), unique=True),
        "Survived": pa.Column(int, pa.Check.isin([0, 1], error="0 or 1")),
        "Pclass": pa.Column(int, pa.Check.isin([1, 2, 3], error="1, 2 or 3")),
        "Name": pa.Column(str),
        "Sex": pa.Column(str, pa.Check.isin(["female", "male"], error="female or male")),
        "Age": pa.Column(float, pa.Check.in_range(0, 120, error="from 0 to 120"), nullable=True),
        "SibSp": pa.Column(int, pa.Check.in_range(0, 20, error="from 0 to 20")),
        "Parch": pa.Column(int, pa.Check.in_range(0, 20, error="from 0 to 20")),
        "Ticket": pa.Column(str),
        "Fare": pa.Column(float, pa.Check.in_range(0, 1000, error="from 0 to 1000"), nullable=True),
        "Cabin": pa.Column(str, nullable=True),
        "Embarked": pa.Column(str, pa.Check.isin(["C", "Q", "S"], error="C, Q or S"), nullable=True),
    },
    strict="filter",
)

_TITLES = {
    "Mr": "Mr",
    "Mrs": "Mrs",
    "Mme": "Mrs",
    "Miss": "Miss",
    "Mlle": "Miss",
    "Ms": "Miss",
    "Master": "Master",
}


def derive(table: pd.DataFrame) -> pd.DataFrame:
    family = table["SibSp"] + table["Parch"] + 1
    title = table["Name"].str.extract(r",\s*([^.]+)\.", expand=False).str.capitalize()
    # Women and boys who travelled together mostly shared their fate. A party's tickets often run in sequence.
    ticket = table["Ticket"].str.upper().str.replace(r"\W", "", regex=True).str[:-1]
    party = table["Pclass"].map("{:.0f}".format) + "-" + ticket + "-" + table["Fare"].map("{:.2f}".format)
    is_man = (table["Sex"].str.lower() == "male") & (title != "Master")
    return table.assign(
        Title=title.map(_TITLES).fillna("Other"),
        FamilySize=family,
        Alone=family == 1,
        Deck=table["Cabin"].str[0].str.upper(),
        FarePerPerson=table["Fare"] / family,
        Party=party.mask(is_man, "men"),
    )
