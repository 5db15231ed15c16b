"""The rules of reading that have changed between releases.

A run keeps the rules of the format that it began in, since its stored trials depend on them.
"""

from dataclasses import dataclass

FORMAT = 3  # Of the runs that this release begins.


def _since(first_format: int) -> property:
    return property(lambda rules: rules.format >= first_format)


@dataclass(frozen=True)
class Rules:
    format: int = FORMAT

    # A stray quote, and columns parted by spaces, are refused.
    refuses_damage = _since(2)
    # Hidden sheets are passed over, and merged cells are filled.
    reads_sheets_as_shown = _since(2)
    # Categories, their order, a named index, durations and long integers keep their meaning.
    keeps_types = _since(2)
    # A schema's table-wide checks and its types apply, and the columns that it does not name are kept.
    applies_whole_schema = _since(2)
    # Tags, names and scripts without spaces are text, and text counts for the columns that it becomes.
    finds_all_text = _since(2)
    # A target of dates or of extreme size is refused, "-" can be a class, and a floor of 0 is noted.
    inspects_target = _since(2)
    # Rows of weight 0 are left out.
    drops_weightless_rows = _since(3)
    # Error cells in any language, dates that stand for none, and a sheet's totals are no measurements.
    finds_placeholders = _since(3)
    # A two-digit year takes its century from its column, and a time without a zone takes its column's.
    completes_dates = _since(3)
    # In a sheet, 24:00 is a duration, and a number whose format has a unit is a number.
    checks_date_formats = _since(3)
    # A scorer that is quadratic kappa needs the classes' order.
    fits_asked_loss = _since(3)
    # A scorer and its run have one positive class.
    shares_positive_class = _since(3)
