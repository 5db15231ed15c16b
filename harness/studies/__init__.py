"""The Titanic case, and the two studies made on it."""

BUILT_IN = "titanic"
