"""What a column's name says about it. A name never decides alone: the values must bear it out."""

import re

from harness.tables.parsing.roles import named_like_id


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ID_ENDINGS = vocabulary("id ids no nr num number code key ref name uuid guid hash")
_COUNTING = vocabulary("n no nr num number count total")
# New rows usually come from new ones of these.
PEOPLE = vocabulary(
    "patient pat pt subject subj participant person individual customer cust client user member student "
    "pupil employee worker respondent household family account acct child mother donor borrower applicant "
    "policyholder policy visitor guest player athlete driver speaker author writer rater animal mouse rat "
    "dog cow pig chick litter plant tree specimen session device machine engine vehicle mrn email pid uid"
)
_PERSONAL = vocabulary(
    "surname firstname lastname fullname username ssn nhs passport phone address iban note notes"
)
# New rows often come from the same ones, later.
PLACES = vocabulary(
    "store shop branch outlet hotel station site sensor meter product item sku article firm company school "
    "hospital clinic farm plot building batch lot unit"
)
# Their levels are few in the world, and new rows have the same.
CATEGORIES = vocabulary(
    "type category cat class kind status level segment region country state county province district city "
    "town area zone zip zipcode postcode postal neighborhood neighbourhood brand make model genre color "
    "colour channel department dept language currency occupation industry sector diagnosis icd airport "
    "origin dest destination carrier team division"
)
_PERIODS = vocabulary("year yr quarter qtr month week wk day period wave t time")
_MOMENTS = vocabulary("date datetime timestamp ts dt datum fecha yearmonth yyyymm yyyymmdd")
_BEGINNINGS = vocabulary(
    "birth birthday birthdate born dob built build construction manufacture manufactured founded release "
    "released expiry expiration expires due"
)
_MEASURES = vocabulary(
    "x age dose dosage hour hours minute minutes second seconds day days week weeks month months year years "
    "step level size length height weight distance depth temperature temp speed concentration amount "
    "quantity price cost income salary mileage km area sqft population score load pressure experience cycle "
    "cycles trial"
)
_SERIALS = vocabulary(
    "id pid uid rid sid cid eid no nr num number seq sequence serial ref reference record rec row line obs "
    "case entry index idx key ticket invoice receipt order counter rank sno sn"
)


_POSTCODE = re.compile(
    r"(^|_)((zip|post|postal|pin|area|district|region|county|territory|municipality)_?(codes?|cd|nr|nummer)"
    r"|zip|plz|cep|fips|postleitzahl|postal)"
    r"(_(prefix|area|district|sector|home|work|from|to|billing|shipping))?$"
)


def words(name: str) -> list[str]:
    """Return the words of `orderDate2` or `ORDER_DATE`, in lower case."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_postcode(name: str) -> bool:
    """`home_zip`, `PostalCode` and `area_code` are, and `zip_income` is not."""
    return bool(_POSTCODE.search("_".join(words(name))))


def subject(name: str) -> str:
    """Return what the column tells apart: "patient" for `patient_id`, but "age" for `patient_age`."""
    found = words(name)
    if len(found) > 1 and found[0] in _COUNTING:
        return ""
    while len(found) > 1 and found[-1] in _ID_ENDINGS:
        found.pop()
    last = found[-1] if found else ""
    return last[:-2] if last.endswith("id") and last[:-2] in PEOPLE | PLACES | CATEGORIES else last


def is_id(name: str) -> bool:
    found = words(name)
    return named_like_id(name) or (len(found) == 1 and subject(name) != found[0])


def names_people(name: str) -> bool:
    """Whether it may say who a row is about, as `patient`, `last_name` and `phone` do."""
    found = words(name)
    is_name = found[-1:] == ["name"] and subject(name) not in PLACES | CATEGORIES
    return is_name or subject(name) in PEOPLE | _PERSONAL


def is_serial(name: str) -> bool:
    found = words(name)
    return is_id(name) or bool(found and found[-1] in _SERIALS and not is_period(name))


def is_moment(name: str) -> bool:
    """Whether it names a date, as `order_date` and `created_at` do."""
    found = words(name)
    return bool(_MOMENTS & {*found}) or (len(found) > 1 and found[-1] in ("at", "on"))


def is_period(name: str) -> bool:
    """Whether it names a row's period and nothing else, as `week_no` does and `years_employed` does not."""
    found = {*words(name)} - _ID_ENDINGS - {"index", "idx", "step", "fiscal", "calendar", "sale", "order"}
    return bool(found) and found <= _PERIODS


def is_beginning(name: str) -> bool:
    """Whether it dates the thing that a row describes, and not the row."""
    return bool(_BEGINNINGS & {*words(name)})


def is_measure(name: str) -> bool:
    return is_period(name) or is_moment(name) or (bool(_MEASURES & {*words(name)}) and not is_serial(name))
