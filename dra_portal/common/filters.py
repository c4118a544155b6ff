from datetime import UTC, datetime

from django import forms
from django_filters import Filter, IsoDateTimeFilter

MAX_ID = 2**63 - 1


class IdFilter(Filter):
    field_class = forms.IntegerField

    def __init__(self, field_name: str) -> None:
        super().__init__(field_name, min_value=1, max_value=MAX_ID)


def _check_in_range(moment: datetime) -> None:
    try:
        moment.astimezone(UTC)
    except OverflowError:
        raise forms.ValidationError("In UTC this is outside the years 1 to 9999.") from None


class MomentFilter(IsoDateTimeFilter):
    def __init__(self, field_name: str, lookup: str) -> None:
        super().__init__(field_name, lookup, validators=[_check_in_range])
