from django import forms
from django.apps import apps

from dra_portal.accounts.models import Role


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="What will use it, so that you know what revoking it breaks.")
    read_only = forms.BooleanField(required=False, label="Read-only")


class UserForm(forms.Form):
    username = forms.CharField(max_length=150)
    role = forms.ChoiceField(
        choices=Role.choices,
        help_text="Viewers read. Editors also upload and run what-ifs. Admins see every cluster and manage users.",
    )
    clusters = forms.ModelMultipleChoiceField(
        apps.get_model("snapshots.Cluster").objects.all(),
        to_field_name="name",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Whoever sees a cluster sees all its workloads.",
    )
    is_active = forms.BooleanField(required=False, label="Can sign in and use tokens")
