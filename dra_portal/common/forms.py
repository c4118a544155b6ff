"""How forms are drawn, and how they show what a service refused."""

from collections.abc import Iterator
from contextlib import contextmanager

from django import forms
from django.core.exceptions import ValidationError
from django.forms.renderers import TemplatesSetting

from dra_portal.common.errors import Conflict


class Renderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


@contextmanager
def errors_shown_on(form: forms.BaseForm) -> Iterator[None]:
    """Puts a service's refusal on the form's fields, and carries on after the block."""
    try:
        yield
    except ValidationError as error:
        for path, messages in error.message_dict.items():
            form.add_error(path if path in form.fields else None, ValidationError(messages))
    except Conflict as error:
        form.add_error(None, str(error))
