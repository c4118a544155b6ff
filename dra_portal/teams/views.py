from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from dra_portal.accounts.services import signed_in
from dra_portal.common.edits import edits
from dra_portal.common.errors import Conflict
from dra_portal.common.pages import errors_shown_on, page_of
from dra_portal.teams import services
from dra_portal.teams.forms import TeamForm
from dra_portal.teams.models import Team


def teams(request: HttpRequest) -> HttpResponse:
    return render(request, "teams/teams.html", {"page": page_of(request, services.visible_teams(signed_in(request)))})


@edits
def edit_team(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    user = signed_in(request)
    team = Team() if pk is None else get_object_or_404(services.visible_teams(user), pk=pk)
    user.require_portal_admin()
    form = TeamForm(request.POST or None, initial=_initial(team) if team.pk else {})
    if form.is_valid():
        with errors_shown_on(form):
            saved = services.save_team(user, team, **form.cleaned_data)
            partly = sorted(
                {each.name for each, _ in form.cleaned_data["namespaces"] if each not in saved.clusters.all()}
            )
            note = f" In {', '.join(partly)} it sees only its namespaces." if partly else ""
            messages.success(request, f"{saved.name} is saved.{note}")
            return redirect("teams")
    return render(request, "teams/team.html", {"form": form, "team": team})


def _initial(team: Team) -> dict[str, Any]:
    return {
        "name": team.name,
        "members": team.members_by_hand,
        "groups": "\n".join(team.groups),
        "clusters": list(team.clusters.all()),
        "namespaces": "\n".join(str(each) for each in team.namespaces.all()),
    }


@require_POST
def delete_team(request: HttpRequest, pk: int) -> HttpResponse:
    team = get_object_or_404(services.visible_teams(signed_in(request)), pk=pk)
    try:
        services.delete_team(signed_in(request), team)
    except Conflict as error:
        messages.error(request, str(error))
        return redirect("edit-team", pk)
    messages.success(request, f"{team.name} is deleted.")
    return redirect("teams")
