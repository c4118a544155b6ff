"""What each role should get from a route."""

ROLES = ("anonymous", "outsider", "viewer", "colleague", "editor", "admin")
# The status for each of ROLES. On a page, "anonymous" is sent to sign in; in the API it gets 401.
PUBLIC = (200, 200, 200, 200, 200, 200)
IN = "sign in"


def signed_in(ok):
    return (IN, ok, ok, ok, ok, ok)


def members(ok):
    return (IN, 404, ok, ok, ok, ok)


def editors(ok, outsider):
    return (IN, outsider, 403, ok, ok, ok)


def its_author(ok):
    return (IN, 404, 403, 403, ok, ok)


def its_owner(ok):
    return (IN, 404, 404, 404, ok, ok)


def admins(ok, outsider=403):
    return (IN, outsider, 403, 403, 403, ok)
