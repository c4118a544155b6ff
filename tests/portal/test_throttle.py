"""Guessing passwords."""

import io
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.core.management import call_command
from django.db.models import F
from django.test import Client

from dra_portal.accounts.models import AuditEntry
from tests.portal.cast import Api

PASSWORD = "the right password"


@pytest.fixture
def attempt(cast, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # the real one is slow by design
    cast.admin.set_password(PASSWORD)
    cast.admin.save()
    client = Client()

    def attempt(password, username="admin", **environ):
        client.cookies.clear()
        return client.post("/sign-in/", {"username": username, "password": password}, **environ)

    return attempt


def lock(attempt):
    assert [attempt("wrong").status_code for _ in range(5)] == [200, 200, 200, 200, 429]


def let_pass(minutes):
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=minutes))


def test_five_failures_lock_a_name_until_the_time_given_and_more_do_not_prolong_it(attempt):
    lock(attempt)
    let_pass(10)
    for password in ("wrong", PASSWORD):
        refusal = attempt(password)
        assert refusal.status_code == 429 and 240 < int(refusal["Retry-After"]) <= 300
        assert "Try again in 5 minutes" in refusal.text
    let_pass(5)
    assert attempt(PASSWORD).status_code == 302


def test_a_stranger_locks_out_only_their_own_address(cast, attempt):
    lock(attempt)
    assert attempt(PASSWORD, REMOTE_ADDR="192.0.2.7").status_code == 302
    assert attempt(PASSWORD).status_code == 429
    assert attempt("wrong", "editor").status_code == 200
    assert Api(cast.admin).get("users/").status_code == cast.browser(cast.admin).get("/users/").status_code == 200


def test_no_header_or_spelling_of_the_name_gets_round_a_lock(attempt):
    lock(attempt)
    assert attempt(PASSWORD, HTTP_X_FORWARDED_FOR="192.0.2.7", HTTP_USER_AGENT="other").status_code == 429
    assert [attempt(PASSWORD, name).status_code for name in (" admin ", "\uff41dmin")] == [429, 429]


def test_signing_in_starts_the_count_again(attempt):
    for _ in range(2):
        assert [attempt(each).status_code for each in ["wrong"] * 4 + [PASSWORD]] == [200] * 4 + [302]


def test_a_new_password_lifts_the_lock(attempt):
    lock(attempt)
    call_command("password", "admin", stdout=(out := io.StringIO()))
    assert attempt(out.getvalue().strip()).status_code == 302


def test_failures_and_the_lock_are_recorded_once(attempt):
    lock(attempt)
    attempt("wrong")
    found = AuditEntry.objects.filter(action__startswith="sign-in")
    assert [each.action for each in found] == ["sign-in.locked"] + ["sign-in.failed"] * 5
    assert (found[1].actor, found[1].subject, found[1].detail) == ("", "admin", "Password (from 127.0.0.1)")


def test_an_unknown_name_is_locked_alike_and_is_kept_nowhere(attempt, caplog):
    assert [attempt("a guess", PASSWORD).status_code for _ in range(5)][-2:] == [200, 429]
    kept = str([*AuditEntry.objects.values(), *AccessAttempt.objects.values()]) + caplog.text
    assert PASSWORD not in kept and "a guess" not in kept


def test_odd_names_are_only_wrong(attempt):
    assert {attempt("x", name).status_code for name in ("", "é" * 150, "a" * 5000)} == {200}


def test_passwords_can_be_turned_off(attempt, settings):
    settings.PASSWORD_SIGN_IN, settings.OIDC_ISSUER = False, "http://127.0.0.1:1"
    assert attempt(PASSWORD).status_code == 403
    page = Client().get("/sign-in/").text
    assert 'type="password"' not in page and "single sign-on" in page
