from django import forms
from django_filters import Filter

MAX_ID = 2**63 - 1


class IdFilter(Filter):
    field_class = forms.IntegerField

    def __init__(self, field_name: str) -> None:
        super().__init__(field_name, min_value=1, max_value=MAX_ID)
